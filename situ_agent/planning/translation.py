"""Putting a question into English, which is all that a small model understands well."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from situ_agent.background import all_of
from situ_agent.planning.clauses import Clause
from situ_agent.planning.parse import Parse
from situ_agent.planning.turn import Send
from situ_agent.prompting import prompt
from situ_agent.replies.messages import Request

_FAITHFUL = 0.9
"""The similarity that a translation needs. Below it, most of SmolVLM's ask about something else."""
_MAX_TOKENS = 24


@dataclass(frozen=True)
class Translator:
    """The model translates, and the multilingual encoder checks that the meaning was kept."""

    send: Send
    parse: Callable[[str], Awaitable[Parse]]
    similarity: Callable[[str, str], Awaitable[float]]

    async def in_english(self, clause: Clause) -> Clause:
        """As much of the clause as can be translated well: all of it, only its things, or nothing."""
        if "english" in clause.flags or clause.intent in ("chat", "trouble"):
            return clause
        text = await self._translated(clause.text, "translate_questions")
        if clause.is_thing_implied:
            clause = replace(clause, text=text or clause.text)
        elif text and (parse := await self.parse(text)).intent == clause.intent:
            thing, reference, field = "", "", parse.words("field")
            if clause.intent == "relation":
                thing, reference = parse.subject_and_reference(required=True)
            elif clause.thing or clause.field:
                thing = parse.words("thing", required=not field)
            english = replace(clause, text=text, flags=clause.flags | {"english"})
            return replace(english, thing=thing, reference=reference, field=field)
        thing, reference = await all_of(
            self._translated(name, "translate_names") for name in (clause.thing, clause.reference)
        )
        if thing and clause.intent in ("count", "presence", "where"):
            clause = replace(
                clause, text=prompt(f"question_{clause.intent}", thing=thing), is_thing_implied=False
            )
        return replace(clause, thing=thing or clause.thing, reference=reference or clause.reference)

    async def _translated(self, text: str, examples: str) -> str:
        """Empty where the translation cannot be trusted."""
        if not text:
            return ""
        pairs = (example.split("\n") for example in prompt(examples).split("\n\n"))
        turns = tuple((prompt("translate", text=foreign), english) for foreign, english in pairs)
        request = Request(prompt("translate", text=text), turns=turns, max_tokens=_MAX_TOKENS, logprobs=False)
        completion = (await self.send("translate", request)).completions[0]
        english = " ".join(completion.text.split())
        is_whole = english and not completion.cut_off
        return english if is_whole and await self.similarity(text, english) >= _FAITHFUL else ""
