"""Asking about one or several attached images, with progress passed on to the parent graph."""

import asyncio
from collections.abc import Sequence
from contextlib import aclosing

from langchain_core.runnables import ensure_config
from langgraph.config import get_stream_writer

from situ_agent.agents.conversation import Attachment
from situ_agent.errors import InputError, SituError
from situ_agent.limits import MAX_IMAGES_PER_MESSAGE
from situ_agent.results import Result, Selected, Usage
from situ_agent.workflow import QuestionGraph
from situ_agent.workflow.state import QuestionInput

NO_IMAGE = "There is no image in this conversation. Attach one and ask again."


async def ask_about(
    graph: QuestionGraph,
    attachments: Sequence[Attachment],
    question: str,
    options: list[str] | None = None,
    history: list[list[str]] | None = None,
) -> tuple[int, Result]:
    """Which image gave the most confident answer, and that answer with the cost of them all."""
    if not attachments:
        raise InputError(NO_IMAGE)
    if len(attachments) > MAX_IMAGES_PER_MESSAGE:
        raise InputError(
            f"The message has {len(attachments)} images, over the limit of {MAX_IMAGES_PER_MESSAGE}."
        )
    in_graph = "checkpoint_ns" in ensure_config().get("configurable", {})
    write = get_stream_writer() if in_graph else None

    async def ask(attachment: Attachment) -> Result | SituError:
        try:
            asked = QuestionInput(
                image=attachment.image(), question=question, options=options, history=history
            )
            async with aclosing(graph.events(asked)) as events:
                async for event in events:
                    if write:
                        write(event)
        except SituError as error:
            return error
        assert isinstance(event, Selected)
        return event.result

    outcomes = await asyncio.gather(*map(ask, attachments))
    results = {index: outcome for index, outcome in enumerate(outcomes) if isinstance(outcome, Result)}
    errors = {index: outcome for index, outcome in enumerate(outcomes) if isinstance(outcome, SituError)}
    if not results:
        raise errors[0]
    best = max(results, key=lambda index: results[index].confidence)
    usage = sum((result.usage for result in results.values()), Usage())
    usage.seconds = max(result.usage.seconds for result in results.values())
    notes = results[best].notes + [
        f"Image {index + 1} was left out: {error}" for index, error in errors.items()
    ]
    return best, results[best].model_copy(update={"usage": usage, "notes": notes})


def stored(result: Result) -> dict[str, object]:
    """Plain JSON for a message. Only the winner keeps its tokens, so that checkpoints stay small."""
    slim = [c.model_copy(update={"samples": c.samples[: c.rank == 1]}) for c in result.candidates]
    return result.model_copy(update={"candidates": slim}).model_dump(mode="json")
