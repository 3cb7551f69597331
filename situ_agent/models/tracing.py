"""A model call as a run in the caller's trace, with thumbnails in place of its pictures."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import replace

from langchain_core.messages import AIMessage, convert_to_messages
from langchain_core.outputs import ChatGeneration, LLMResult
from langchain_core.runnables.config import ensure_config, get_async_callback_manager_for_config
from langchain_core.tracers import BaseTracer
from langgraph.constants import TAG_NOSTREAM

from situ_agent.imaging.thumbnails import thumbnail_of_file
from situ_agent.replies.answers import spoken_part
from situ_agent.replies.messages import Picture, Reply, Request, image_block
from situ_agent.selection import token_entropy

# A search makes dozens of calls, and a question's trace has 500 KB.
_ANSWER_THUMBNAIL, _SEARCH_THUMBNAIL = 224, 80


@asynccontextmanager
async def model_run(name: str, model_name: str, request: Request) -> AsyncIterator[Callable[[Reply], None]]:
    """Yields a function to call with the reply."""
    manager = get_async_callback_manager_for_config(ensure_config())
    replies: list[Reply] = []
    if not manager.handlers:
        yield replies.append
        return
    manager = manager.copy()
    manager.add_tags([TAG_NOSTREAM], inherit=False)
    manager.add_metadata({"ls_model_name": model_name, "ls_model_type": "chat"}, inherit=False)
    shown: tuple[Picture, ...] = ()
    if any(isinstance(handler, BaseTracer) for handler in manager.handlers):
        side = _ANSWER_THUMBNAIL if name == "answer" else _SEARCH_THUMBNAIL
        shown = await asyncio.to_thread(
            lambda: tuple(
                Picture(thumbnail_of_file(picture.jpeg, side), picture.size) for picture in request.pictures
            )
        )
    messages = convert_to_messages(replace(request, pictures=shown).chat(image_block))
    settings = {"model": model_name, "n": request.samples, "temperature": request.temperature}
    (run,) = await manager.on_chat_model_start({}, [messages], name=name, invocation_params=settings)
    try:
        yield replies.append
    except BaseException as error:
        await run.on_llm_error(error)
        raise
    await run.on_llm_end(_as_llm_result(replies[0], name))


def _as_llm_result(reply: Reply, name: str) -> LLMResult:
    messages = []
    for completion in reply.completions:
        entropies = [token_entropy(value for _, value in p.top) for p in spoken_part(completion).positions]
        metadata = {"mean_entropy": sum(entropies) / len(entropies)} if entropies else {}
        # A plan repeats the question, which LangSmith hides in inputs only.
        text = "The plan is in each path's input." if name.startswith("plan") else completion.text
        messages.append(AIMessage(text, response_metadata=metadata))
    messages[0].usage_metadata = {
        "input_tokens": reply.prompt_tokens,
        "output_tokens": reply.completion_tokens,
        "total_tokens": reply.prompt_tokens + reply.completion_tokens,
    }
    return LLMResult(generations=[[ChatGeneration(message=message) for message in messages]])
