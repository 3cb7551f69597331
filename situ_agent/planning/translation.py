"""Putting a question into English, which is all that a small model understands well."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from situ_agent.background import all_of
from situ_agent.planning import glossary
from situ_agent.planning.clauses import Clause
from situ_agent.planning.parse import Flag
from situ_agent.planning.turn import Send
from situ_agent.prompting import prompt
from situ_agent.replies.messages import Request

if TYPE_CHECKING:
    from situ_agent.planning.tagger import Tagger

_ENGLISH: frozenset[Flag] = frozenset({"english"})
_FAITHFUL = 0.9
"""The similarity that a translation needs. Below it, most of SmolVLM's ask about something else."""
_MAX_TOKENS = 24


@dataclass(frozen=True)
class Translator:
    """The model translates, and the multilingual encoder checks that the meaning was kept."""

    send: Send
    tagger: "Tagger"
    in_thread: Callable[..., Awaitable[Any]]
    """Calls a function that uses the encoder, with its arguments."""

    async def in_english(self, clause: Clause) -> Clause:
        """As much of the clause as can be translated well: all of it, only its things, or nothing."""
        if not clause.needs_translation:
            return clause
        text = await self._translated(clause.text, "translate_questions")
        if text and clause.is_thing_implied:
            clause = _as_english(clause, text)
        elif text and (parse := await self.in_thread(self.tagger.parse, text)).intent == clause.intent:
            thing, reference, field = "", "", parse.words("field")
            if clause.intent == "relation":
                thing, reference = parse.subject_and_reference(required=True)
            elif clause.thing or clause.field:
                thing = parse.words("thing", required=not field)
            return replace(_as_english(clause, text), thing=thing, reference=reference, field=field)
        thing, reference = await all_of(self._name(each, clause) for each in (clause.thing, clause.reference))
        if text := await self._stock_question(clause, thing):
            clause = replace(
                _as_english(clause, text) if thing else clause, text=text, is_thing_implied=False
            )
        return replace(clause, thing=thing or clause.thing, reference=reference or clause.reference)

    async def _name(self, name: str, clause: Clause) -> str:
        """The row of a table or a form is not looked up: it is found by its own words."""
        english = await self._translated(name, "translate_names")
        return english or ("" if clause.field else await self.in_thread(glossary.glossed, name))

    async def _stock_question(self, clause: Clause, thing: str) -> str:
        """A common English question that asks the same. `thing` is empty if it has no English name."""
        if clause.intent in ("count", "presence", "where"):
            return thing and prompt(f"question_{clause.intent}", thing=thing)
        if clause.intent != "detail" or not clause.thing or clause.field or "english" in clause.flags:
            return ""
        like: str = await self.in_thread(glossary.question_like, clause.text, clause.thing)
        return like.replace("{thing}", thing or clause.thing)

    async def _translated(self, text: str, examples: str) -> str:
        """Empty where the translation cannot be trusted."""
        if not text:
            return ""
        pairs = (example.split("\n") for example in prompt(examples).split("\n\n"))
        turns = tuple((prompt("translate", text=foreign), english) for foreign, english in pairs)
        request = Request(prompt("translate", text=text), turns=turns, max_tokens=_MAX_TOKENS, logprobs=False)
        completion = (await self.send("translate", request)).completions[0]
        english = " ".join(completion.text.split())
        if not english or completion.cut_off:
            return ""
        return english if await self.in_thread(self.tagger.similarity, text, english) >= _FAITHFUL else ""


def _as_english(clause: Clause, text: str) -> Clause:
    return replace(clause, text=text, flags=clause.flags | _ENGLISH)
