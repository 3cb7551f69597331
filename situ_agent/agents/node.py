"""The graph as a node in any graph with `messages`."""

from typing import Any

from langchain_core.messages import AIMessage
from langchain_core.runnables import Runnable
from langgraph._internal._runnable import RunnableCallable

from situ_agent.agents.asking import ask_about, stored
from situ_agent.agents.conversation import Conversation
from situ_agent.background import run_sync
from situ_agent.errors import InputError
from situ_agent.workflow import QuestionGraph


def build_node(graph: QuestionGraph) -> Runnable[Any, dict[str, Any]]:
    async def answer(state: Any) -> dict[str, Any]:
        return {"messages": [await _reply(graph, Conversation(state))]}

    def answer_sync(state: Any) -> dict[str, Any]:
        return run_sync(answer(state))

    # Not a run of its own: its input is the parent's messages, images and all.
    return RunnableCallable(answer_sync, answer, name="situ", trace=False)


async def _reply(graph: QuestionGraph, conversation: Conversation) -> AIMessage:
    """What the user can fix is said to them. A broken server raises, for the application's retry policy."""
    attachments = conversation.latest_attachments
    try:
        if attachments and not conversation.question:
            raise InputError("What would you like to know about the image?")
        index, result = await ask_about(
            graph, attachments, conversation.question, history=conversation.history
        )
    except InputError as error:
        return AIMessage(str(error), response_metadata={"situ_error": str(error)})
    text = (
        result.answer
        if len(attachments) == 1
        else f"{result.answer} (from image {index + 1} of {len(attachments)})"
    )
    return AIMessage(text, response_metadata={"situ": stored(result), "situ_image": index})
