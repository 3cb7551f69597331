"""A plan for a model that is too small to write one: a text encoder tags the question's words instead."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from situ_agent.background import all_of, once_per_process
from situ_agent.models.embedded.forking import between_forks
from situ_agent.planning.clauses import Clause, ClauseReader
from situ_agent.planning.translation import Translator
from situ_agent.planning.turn import Send, Turn
from situ_agent.prompting import prompt
from situ_agent.results.plan import Plan

if TYPE_CHECKING:
    from situ_agent.planning.tagger import Tagger

T = TypeVar("T")

_thread = once_per_process(lambda: ThreadPoolExecutor(1, "situ-planner"))


async def _in_thread(work: Callable[..., T], *arguments: Any) -> T:
    return await asyncio.wrap_future(_thread().submit(between_forks, partial(work, *arguments)))


def _tagger_or_why_not() -> "Tagger | str":
    """A failure is kept too: without a network, each attempt waits for the hub's retries."""
    try:
        from situ_agent.planning.tagger import Tagger

        return Tagger()
    except ImportError as error:
        return f"Planning for a small model needs {error.name}: install situ-agent with its [local] extra."
    except OSError as error:
        return f"Planning for a small model needs its text encoder: {' '.join(str(error).split())[:300]}"


_loaded = once_per_process(_tagger_or_why_not)


async def load_tagger() -> "Tagger | str":
    """The process's tagger, or the reason why there is none."""
    return await _in_thread(_loaded)


async def tagged_plan(turn: Turn, send: Send, tagger: "Tagger") -> Plan:
    """Tag the message, make each of its questions stand alone, and put them into English."""
    clauses = await _in_thread(ClauseReader(turn, tagger.parse).read)
    translator = Translator(send, tagger, _in_thread)
    translated = await all_of(translator.in_english(clause) for clause in clauses)
    first, *further = (_plan_of(clause, turn) for clause in translated)
    if first.is_doubtful and not further and not turn.must_look:
        as_asked = {"question": turn.question, "is_untranslated": "english" not in clauses[0].flags}
        return first.model_copy(update=as_asked)
    return first.model_copy(update={"also": further})


def _plan_of(clause: Clause, turn: Turn) -> Plan:
    asks_which_image = "which" in clause.flags and turn.images > 1
    if clause.intent == "chat" and turn.must_look:
        clause = replace(clause, intent="scene", text=prompt("question_scene"))
    elif clause.intent == "trouble" and not turn.options:
        clause = replace(clause, text=prompt("question_trouble"))
    elif asks_which_image and clause.intent == "presence" and clause.thing:
        # Each image is asked by itself.
        clause = replace(clause, text=prompt("question_presence", thing=clause.thing))
    elif clause.is_thing_implied:
        clause = replace(clause, text=f"{clause.text} ({clause.thing})")
    return Plan(
        kind="detail" if clause.intent in ("same", "trouble") else clause.intent,
        question=clause.text,
        targets=clause.targets,
        images=list(clause.images),
        asks_which_image=asks_which_image,
        is_doubtful=clause.is_doubtful or clause.intent == "same",
        is_untranslated=clause.needs_translation,
    )
