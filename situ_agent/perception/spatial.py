"""Recognising a question about where one thing lies from another. Anything doubtful is not one."""

import math
import re
from dataclasses import dataclass
from statistics import NormalDist

from situ_agent.imaging import Box
from situ_agent.patterns import any_of
from situ_agent.question import Question

_WORDS = {
    "left": r"left",
    "right": r"right",
    "above": r"above|higher|upper|top",
    "below": r"below|lower|under(?:neath)?|beneath|bottom",
}
_DIRECTION = rf"(?:{'|'.join(_WORDS.values())})"
_ONE_WAY = rf"(?:(?:on|to|at) )?(?:the )?{_DIRECTION}(?: side)?(?: of| than)?"
_WAYS = rf"(?P<ways>{_ONE_WAY}(?:(?:,|,? or) {_ONE_WAY})*)"
_PLACED = r"(?: (?:located|positioned|placed|situated))?"
_FROM = r"(?:relative to|in relation to|with respect to|compared (?:to|with))"
_A, _B = r"(?P<a>.{1,150}?)", r"(?P<b>.{1,150}?)"
_FORMS = [
    re.compile(rf"{form}(?: in (?:the|this) (?:image|photo|picture))?\s*[?.]?", re.IGNORECASE)
    for form in (
        rf"(?:is|are) {_A}{_PLACED} {_WAYS} (?P<b>(?:the|an?|this|that) .{{1,150}}?)",
        rf"where (?:is|are) {_A}{_PLACED},? {_FROM} {_B}",
        rf"what(?: is|'s) the (?:relative )?(?:position|location) of {_A},? {_FROM} {_B}",
        rf"(?:on |to )?(?:which|what) side of {_B} (?:is|are) {_A}{_PLACED}(?: on)?",
    )
]
# Sides that are not the viewer's, contact or depth, and things that only the conversation names.
_DOES_NOT_FIT = any_of(
    r"\b(?:facing|faces|perspective|viewpoint|point of view|own|hand|arm|leg|foot|on top of)\b",
    r"\b(?:turn\w*|look\w*|point\w*|moving|driving|heading|walking to\w*|leaning)\b",
    r"\b(?:his|her|its|their|it|them|not|there|any\w*|all|every|both)\b",
    # Amounts are higher and lower too.
    r"\b(?:price|cost|score|speed|limit|temperature|value|amount|total|rate|level|reading|average)s?\b",
)
_OPTION_FILLER = set(re.findall(r"\w+", "the a an is are on to at of side than and it located"))
# In "Is the cat left of the dog black?", the direction only says which cat.
_SAYS_MORE = any_of(
    r" (?:\w+(?:ing|ed)|an?|the|made|in|on|with)\b",
    r" (?:black|white|red|green|blue|yellow|orange|purple|pink|brown|gr[ae]y|wooden|round|square)$",
    r" (?:open|empty|full|off|lit|big|small|large|tall|short|old|new|wet|dry|asleep)$",
)
# "Is the animal on the left a dog?" has no "of", and "higher than" may be about height or size.
_PLACES_ONE_FROM_OTHER = any_of(r"(?: of|above|below|under(?:neath)?|beneath)$")
_PICTURE = re.compile(r"(?:whole )?(?:image|photo|picture|frame)", re.IGNORECASE)
_ARTICLE = re.compile(r"^(?:the|an?|this|that) ", re.IGNORECASE)


def _directions(text: str) -> list[str]:
    return [name for name, words in _WORDS.items() if re.search(rf"\b(?:{words})\b", text, re.IGNORECASE)]


@dataclass(frozen=True)
class Relation:
    subject: str
    reference: str | None
    """None where it is the picture itself."""
    answers: dict[str, list[str]]
    """Each possible answer, with the directions that it claims. "not left" is written "-left"."""

    @property
    def names(self) -> list[str]:
        return [self.subject, *filter(None, [self.reference])]

    def chances(self, subject: Box, reference: Box, blur: float) -> dict[str, float]:
        """How likely each answer is, if the gap between the centres is known to within `blur` pixels."""
        across, down = (a - b for a, b in zip(subject.centre, reference.centre, strict=True))
        gaps = {"left": -across, "right": across, "above": -down, "below": down}
        axes = {way.lstrip("-") in ("left", "right") for ways in self.answers.values() for way in ways}

        def holds(way: str, is_alone: bool) -> float:
            if way.startswith("-"):
                return 1 - holds(way[1:], is_alone)
            # Among answers on both axes, "left" means more left than above or below.
            rival = abs(down if way in ("left", "right") else across) if is_alone and len(axes) > 1 else 0
            return NormalDist(0, max(blur, 1.0)).cdf(gaps[way] - rival)

        claims = {
            a: math.prod(holds(way, len(ways) == 1) for way in ways) for a, ways in self.answers.items()
        }
        return {answer: claim + 1e-9 for answer, claim in claims.items()}


def relation_in(question: Question) -> Relation | None:
    text = " ".join(question.text.split())
    match = next(filter(None, (form.fullmatch(text) for form in _FORMS)), None)
    if not match or _DOES_NOT_FIT.search(text) or re.search(r"\bor\b", match["a"] + " " + match["b"]):
        return None
    subject, reference = _ARTICLE.sub("", match["a"]), _ARTICLE.sub("", match["b"])
    ways = match.groupdict().get("ways") or ""
    if ways and not _PLACES_ONE_FROM_OTHER.search(ways) and not re.search(r"located|positioned|placed", text):
        return None
    asked = _directions(ways)
    replies = [option.casefold().rstrip(".") for option in question.options]
    if len(asked) == 1 and (not replies or sorted(replies) == ["no", "yes"]):
        # "Is the cat under the table?" is about more than which lies lower in the picture.
        if not re.search("left|right|above|below|higher|lower", ways, re.IGNORECASE):
            return None
        if _SAYS_MORE.search(reference):
            return None
        answers = {
            o: [asked[0] if o[0] in "yY" else f"-{asked[0]}"] for o in question.options or ("yes", "no")
        }
    elif question.options:
        answers = {option: _claimed_by(option, subject, reference) for option in question.options}
    else:
        sides = ["left", "right"] if " side of " in text else list(_WORDS)
        answers = {way: [way] for way in asked or sides}
    if not all(answers.values()) or len({tuple(claim) for claim in answers.values()}) < len(answers):
        return None
    return Relation(subject, None if _PICTURE.fullmatch(reference) else reference, answers)


def _claimed_by(option: str, subject: str, reference: str) -> list[str]:
    """The option's directions; none if it says anything else, or turns the two things round."""
    said, names = option.casefold(), sorted((subject.casefold(), reference.casefold()), key=len, reverse=True)
    if _ARTICLE.sub("", said).startswith(reference.casefold() + " ") and not subject.startswith(reference):
        return []
    for name in names:
        said = said.replace(name, " ")
    known = _OPTION_FILLER | set(re.findall(r"\w+", " ".join(names)))
    is_plain = all(word in known or _directions(word) for word in re.findall(r"\w+", said))
    return _directions(said) if is_plain else []
