"""The questions in a message, each rewritten to stand alone. The tagger says what every word is."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from situ_agent.planning.parse import Flag, Intent, Parse, Role, Span, split_words
from situ_agent.planning.turn import MAX_FURTHER_QUESTIONS, RECENT_TURNS, Turn
from situ_agent.prompting import prompt

_SURE = 0.6
"""A less likely intent is doubtful, so the search runs beside it."""
_SURE_WITHOUT_SEARCH = 0.9
"""The same for the intents under which a misread question would never be searched for."""
_WITHOUT_SEARCH = ("chat", "scene", "same", "trouble")
_MAX_WORDS = 100
"""No wording that the tagger was fitted on is this long."""
_MAX_NAME_WORDS = 4
"""An earlier answer that is longer is a sentence, not the name of a thing."""
_AROUND_A_CLAUSE = " ,;:，、"


@dataclass(frozen=True)
class Clause:
    """One question. `thing`, `reference`, `field` and `document` are the words with that `Role`."""

    text: str
    intent: Intent = "detail"
    is_doubtful: bool = True
    flags: frozenset[Flag] = frozenset({"english"})
    thing: str = ""
    reference: str = ""
    field: str = ""
    document: str = ""
    images: tuple[int, ...] = ()
    is_thing_implied: bool = False
    """True where `text` has no word for the thing, as in "Which brand?"."""
    answer: str = ""
    """What an earlier question was answered with."""

    @property
    def needs_translation(self) -> bool:
        return "english" not in self.flags and self.intent not in ("chat", "trouble")

    @property
    def targets(self) -> list[str]:
        if self.intent in ("chat", "scene", "trouble"):
            return []
        if self.intent == "relation":
            return [self.thing, self.reference]
        # One target, since the value and its row are one place.
        side_by_side = (f"{self.field} {self.thing}", f"{self.thing} {self.field}")
        joined = (" of " if "english" in self.flags else " ").join(filter(None, [self.field, self.thing]))
        return [next((words.strip() for words in side_by_side if words in self.text), joined)]


class ClauseReader:
    """Reads one turn. Earlier turns are parsed only if the new message refers to them."""

    def __init__(self, turn: Turn, parse: Callable[[str], Parse]) -> None:
        self._turn, self._parse = turn, parse
        self._history = turn.history[-RECENT_TURNS:]

    def read(self) -> list[Clause]:
        return self._clauses(self._turn.question, len(self._history), may_split=not self._turn.options)

    def _clauses(self, message: str, turns_before: int, may_split: bool = True) -> list[Clause]:
        text = " ".join(message.split())
        if not 0 < len(split_words(text)) <= _MAX_WORDS:
            return [Clause(message)]
        whole = self._parse(text)
        parts = self._split(whole) if may_split else [whole]
        clauses: list[Clause] = []
        for part in parts:
            clause = self._as_it_stands(part)
            if clause.intent == "same" or (clause.intent != "chat" and part.refers_back):
                earlier = clauses[-1] if clauses else self._last_question(turns_before)
                clause = self._following(clause, part, earlier) if earlier else clause
            elif clauses:
                clause = replace(clause, images=clause.images or clauses[-1].images)
            clauses.append(clause)
        return clauses

    def _split(self, whole: Parse) -> list[Parse]:
        parts = [whole]
        while parts[-1].next_question and len(parts) <= MAX_FURTHER_QUESTIONS:
            both = parts[-1]
            cut, joiner = both.next_question or 0, both.span("and")
            end = joiner.start if joiner and 0 < joiner.start < cut <= joiner.end + 1 else cut
            halves = [half.strip(_AROUND_A_CLAUSE) for half in (both.text[:end], both.text[cut:])]
            if not all(halves):
                break
            parts[-1:] = map(self._parse, halves)
        # Small talk beside a question stays with it: it may be what the question is about.
        return [whole] if any(part.intent == "chat" for part in parts) else parts

    def _last_question(self, turns_before: int) -> Clause | None:
        for number in reversed(range(turns_before)):
            asked, answered = self._history[number]
            clause = self._clauses(asked, number)[-1]
            if clause.intent != "chat":
                return replace(clause, answer=answered)
        return None

    def _as_it_stands(self, parse: Parse) -> Clause:
        thing, field = parse.words("thing"), parse.words("field")
        sure = _SURE_WITHOUT_SEARCH if parse.intent in _WITHOUT_SEARCH else _SURE
        names_something = parse.intent in ("chat", "scene") and bool(thing or field)
        reference, stands_alone = "", not parse.refers_back
        if parse.intent == "relation":
            thing, reference = parse.subject_and_reference(required=stands_alone)
        elif parse.intent in ("count", "presence", "where") and stands_alone and not field:
            thing = parse.words("thing", required=True)
        images = self._images(parse)
        return Clause(
            text=_replaced(parse.text, parse.span("image") if images else None, ""),
            intent=parse.intent,
            is_doubtful=parse.certainty < sure or names_something,
            flags=parse.flags,
            thing=thing,
            reference=reference,
            field=field,
            document=parse.words("document"),
            images=images,
        )

    def _images(self, parse: Parse) -> tuple[int, ...]:
        turn, words = self._turn, parse.words("image")
        everything = tuple(range(1, turn.images + 1))
        if turn.images < 2:
            return ()
        if "which" in parse.flags:
            return tuple(turn.latest_images) if turn.latest > 1 else everything
        if not words:
            return ()
        numbers: dict[Flag, int] = {
            "first": 1,
            "second": 2,
            "third": 3,
            "fourth": 4,
            "last": turn.images,
            "previous": turn.images - turn.latest or turn.images - 1,
        }
        written = tuple(map(int, re.findall(r"\d{1,3}", words)))
        named = tuple(number for flag, number in numbers.items() if flag in parse.flags)
        return written or (everything if "all" in parse.flags else named)

    def _following(self, clause: Clause, parse: Parse, earlier: Clause) -> Clause:
        if clause.intent == "same":
            return _asked_again(clause, earlier)
        role, span = parse.pronoun() or ("it", None)
        thing = self._meant_by(role, earlier)
        name = thing and (f"the {thing}" if "english" in clause.flags else thing)
        name = name or earlier.document
        clause = replace(clause, images=clause.images or earlier.images, document=earlier.document)
        if not span:
            return clause if clause.thing else replace(clause, thing=thing, is_thing_implied=bool(thing))
        # In "There is a statue too. What is it made of?", the message names the thing itself.
        is_named = clause.thing and clause.thing in parse.text[: span.start]
        is_possessive = role in ("its", "his")
        if not name or (is_named and not is_possessive and clause.intent in ("detail", "where")):
            return clause
        text = _replaced(parse.text, span, f"{name}'s" if is_possessive else name)
        if clause.text != parse.text:
            text = text.replace(parse.words("image"), "").strip(_AROUND_A_CLAUSE)
        if clause.thing and is_possessive and thing:
            return replace(clause, text=text, thing=f"{thing}'s {clause.thing}")
        if clause.thing:
            return replace(clause, text=text, reference=clause.reference or thing)
        return replace(clause, text=text, thing=thing)

    def _meant_by(self, pronoun: Role, earlier: Clause) -> str:
        if pronoun in ("he", "his"):
            # After "the woman's bag", "she" is the woman.
            return re.split(r"['’]s ", earlier.thing)[0]
        # After "What is he holding?", "it" is the answer.
        if "object" in earlier.flags and 0 < len(split_words(earlier.answer)) <= _MAX_NAME_WORDS:
            return self._parse(earlier.answer.lower()).words("thing", required=True)
        return earlier.thing


def _asked_again(clause: Clause, earlier: Clause) -> Clause:
    """The earlier question, about the thing, the field or the image that `clause` names."""
    again = replace(earlier, answer="", images=clause.images or earlier.images)
    if not clause.thing and not clause.field:
        # "And this one?" comes with a new image, so the earlier question's images do not carry over.
        return clause if clause.is_doubtful else replace(again, images=clause.images)
    if not clause.field and earlier.thing and (earlier.is_thing_implied or earlier.thing in earlier.text):
        return replace(again, text=earlier.text.replace(earlier.thing, clause.thing, 1), thing=clause.thing)
    if not clause.field and not earlier.field:
        return clause
    value = replace(
        again, intent="detail", field=clause.field or earlier.field, thing=clause.thing or earlier.thing
    )
    return replace(value, text=prompt("question_field", field=value.targets[0]), is_thing_implied=False)


def _replaced(text: str, span: Span | None, words: str) -> str:
    if span is None:
        return text
    start = text[: span.start] if words else text[: span.start].rstrip()
    return (start + words + text[span.end :]).strip(_AROUND_A_CLAUSE) or text
