"""Which directions the possible answers to a question claim. The model finds out, from the words alone."""

import math
from collections.abc import Mapping, Sequence
from string import ascii_uppercase as LETTERS

from situ_agent.background import all_of
from situ_agent.errors import Skipped
from situ_agent.models import Request
from situ_agent.perception.scene import Scene
from situ_agent.perception.sightings import log_odds
from situ_agent.perception.spatial import AXES, DIRECTIONS, Claim
from situ_agent.perception.tuning import TUNING
from situ_agent.prompting import prompt
from situ_agent.replies.answers import spoken_part
from situ_agent.replies.words import words_of

_YES_NO = ("yes", "no")
_PAIRS = (*AXES, ("higher", "lower"), ("over", "under"))
"""The answers that this module can give to an open question. All but the first are up, then down."""
_OTHER_ANSWERS = ("behind", "in front", "closer", "the")
"""Offered so that a question about depth, or about which of two things, can show itself."""
_MEANINGS = {word: way for pair in _PAIRS for word, way in zip(pair, AXES[pair != AXES[0]], strict=True)}
_MOSTLY = 0.85
_PLAUSIBLE = 0.1
_NOT_A_DIRECTION = "The question is not about left, right, above or below."


async def claims_of_answers(scene: Scene, subject: str, reference: str) -> dict[str, Claim]:
    """Each possible answer with its claim. Empty for an open question that any direction would answer.

    Raises:
        Skipped: The answers do not turn on directions in the picture.
    """
    question = scene.question
    if question.options:
        spelt = {option: " ".join(words_of(option)) for option in question.options}
        if all(word in _MEANINGS for word in spelt.values()):
            return {option: [_MEANINGS[word]] for option, word in spelt.items()}
        asked = Request(
            prompt("answer_choice", context="", question=question.text, options=question.option_lines),
            prefix=scene.family.answer_prefix,
        )
        return await _by_contrast(
            scene, asked, dict(zip(question.options, LETTERS, strict=False)), subject, reference
        )

    # Asked blind, a model can only guess, but its guesses show what kind of answer is wanted.
    blind = Request(prompt("answer_brief", context="", question=question.text))
    offered = [word.capitalize() for word in (*_MEANINGS, *_YES_NO, *_OTHER_ANSWERS)]
    guesses = {word.lower(): chance for word, chance in (await _chances(scene, blind, offered)).items()}
    for pair in _PAIRS:
        if sum(guesses[word] for word in pair) > _MOSTLY:
            return {word: [_MEANINGS[word]] for word in pair}
    if sum(guesses[word] for word in _YES_NO) > 0.5:
        replies = {word: word.capitalize() for word in _YES_NO}
        return await _by_contrast(scene, Request(question.text), replies, subject, reference)
    if sum(guesses[word] for word in _OTHER_ANSWERS) > 0.5:
        raise Skipped(_NOT_A_DIRECTION)
    return {}


async def _by_contrast(
    scene: Scene, asked: Request, replies: Mapping[str, str], subject: str, reference: str
) -> dict[str, Claim]:
    """Tell the model each direction in turn, and see which answer each one favours.

    A small model cannot say what a question asks, and its bias hides the right answer. It still leans.
    """

    async def given(words: str) -> dict[str, float]:
        text = prompt(
            "supposing", subject=subject, direction=words, reference=reference, question=asked.prompt
        )
        return await _chances(scene, Request(text, prefix=asked.prefix), [*replies.values()])

    told = dict(zip(DIRECTIONS, await all_of(map(given, DIRECTIONS.values())), strict=True))

    def claim(reply: str) -> Claim:
        leans = {
            way: log_odds(told[way][reply]) - log_odds(told[opposite][reply])
            for axis in AXES
            for way, opposite in (axis, axis[::-1])
            if told[way][reply] > _PLAUSIBLE
        }
        least = max(TUNING.least_contrast, max(leans.values(), default=0) * 2 / 3)
        return [way for way, lean in leans.items() if lean >= least]

    claims = {answer: claim(reply) for answer, reply in replies.items()}
    if len(claims) == 2:  # One of two answers is also the denial of the other.
        for answer, other in (claims, reversed(claims)):
            if not claims[answer] and len(claims[other]) == 1:
                claims[answer] = [f"-{claims[other][0]}"]
    if not all(claims.values()) or len({tuple(each) for each in claims.values()}) < len(claims):
        raise Skipped(_NOT_A_DIRECTION)
    return claims


async def _chances(scene: Scene, asked: Request, choices: Sequence[str]) -> dict[str, float]:
    """The chance of each choice, from the first token. A server may let the model say something else."""
    request = Request(asked.prompt, prefix=asked.prefix, choices=tuple(choices), max_tokens=1)
    first = spoken_part((await scene.send("relation", request)).completions[0]).positions[:1]
    rivals = {rival for position in first for rival in (*position.top, position[:2])}
    chances = dict.fromkeys(choices, 0.0)
    for token, logprob in rivals:
        start = token.strip().casefold()
        meant = [choice for choice in choices if start and choice.casefold().startswith(start)]
        if len(meant) == 1 and logprob <= 0:
            chances[meant[0]] = min(chances[meant[0]] + math.exp(logprob), 1.0)
    return chances
