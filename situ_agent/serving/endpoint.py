"""`/v1/models` and `/v1/chat/completions`, in front of the graph."""

import asyncio
import json
import time
import uuid
from collections.abc import Coroutine, Mapping
from dataclasses import dataclass, replace
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from situ_agent.agents.asking import NO_QUESTION, open_question, reply_to, stored
from situ_agent.background import on_background
from situ_agent.conversation import Conversation
from situ_agent.errors import InputError, SituError
from situ_agent.replies.answers import spoken_part
from situ_agent.results import Result, Usage
from situ_agent.serving.chat_request import ChatRequest
from situ_agent.serving.refusals import check_caller, error_response
from situ_agent.situ import Situ

MAX_BODY_BYTES = 100 << 20
_CLIENT_LEFT = 499


@dataclass(frozen=True)
class _Reply:
    text: str
    is_cut_off: bool
    usage: Usage
    result: Result | None = None


def create_app(models: Mapping[str, Situ], *, key: str | None = None, is_local: bool = True) -> Starlette:
    """The ASGI app that `situ serve` runs.

    Args:
        models: What clients may name as `model`. The first answers for any other name.
        key: The bearer token that clients must send.
        is_local: Whether it listens on loopback, where a foreign Host or Origin is refused.

    Example:
        app = create_app({"default": Situ()})
    """
    started = int(time.time())

    async def list_models(request: Request) -> Response:
        check_caller(request, key, is_local=is_local)
        data = [
            {"id": name, "object": "model", "created": started, "owned_by": "situ-agent"} for name in models
        ]
        return JSONResponse({"object": "list", "data": data})

    async def complete(request: Request) -> Response:
        check_caller(request, key, is_local=is_local)
        try:
            asked = await asyncio.to_thread(ChatRequest.read, await _body(request))
            name = asked.model if asked.model in models else next(iter(models))
            reply = await _unless_client_leaves(request, on_background(_reply(models[name], asked)))
        except ClientDisconnect:
            return Response(status_code=_CLIENT_LEFT)
        return _response(reply, asked, name)

    routes = [Route("/v1/models", list_models), Route("/v1/chat/completions", complete, methods=["POST"])]
    return Starlette(
        routes=routes, exception_handlers=dict.fromkeys((SituError, HTTPException), error_response)
    )


async def _body(request: Request) -> bytearray:
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise InputError("Send the body as application/json.")
    too_large = HTTPException(413, f"The request is over the limit of {MAX_BODY_BYTES >> 20} MB.")
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise too_large
    return body


async def _unless_client_leaves(request: Request, work: Coroutine[Any, Any, _Reply]) -> _Reply:
    # With the body read, the only message left to receive is the disconnect.
    working, leaving = asyncio.create_task(work), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait((working, leaving), return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise ClientDisconnect
        return working.result()
    finally:
        working.cancel()
        leaving.cancel()


async def _reply(situ: Situ, asked: ChatRequest) -> _Reply:
    conversation = await asyncio.to_thread(Conversation, asked.messages)
    if asked.json_schema and (conversation.attachments or situ.model.is_embedded):
        raise InputError("response_format cannot be honoured here. The `situ` field has the result as JSON.")
    if not conversation.attachments:
        return await _passed_on(situ, asked, conversation)
    if not conversation.question:
        return _Reply(NO_QUESTION, False, Usage())
    # A served model answers a turn that is not about an image as it would without us.
    passes_chat = not situ.model.is_embedded
    asking = open_question(conversation)
    result, text = await reply_to(situ.pipeline, asking, conversation, style="chat", skips_chat=passes_chat)
    if passes_chat and result.is_small_talk:
        reply = await _passed_on(situ, asked, conversation)
        return replace(reply, usage=reply.usage + result.usage, result=result)
    # The reply is not generated token by token. A word is at least one, so this never cuts too early.
    words = text.split(None, asked.token_limit or -1)
    is_cut_off = len(words) > (asked.token_limit or len(words))
    return _Reply(
        text.removesuffix(words[-1]).rstrip() if is_cut_off else text, is_cut_off, result.usage, result
    )


async def _passed_on(situ: Situ, asked: ChatRequest, conversation: Conversation) -> _Reply:
    completion, usage = await situ.pipeline.pass_on(asked.as_text_request(conversation))
    return _Reply(spoken_part(completion).text, completion.cut_off, usage)


def _response(reply: _Reply, asked: ChatRequest, model: str) -> Response:
    head = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": int(time.time()), "model": model}
    message = {"role": "assistant", "content": asked.until_stop(reply.text)}
    ending = "length" if reply.is_cut_off and message["content"] == reply.text else "stop"
    extra = {"situ": stored(reply.result)} if reply.result else {}
    usage = reply.usage.model_dump(include={"prompt_tokens", "completion_tokens"})
    usage["total_tokens"] = sum(usage.values())
    if not asked.stream:
        choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": ending}
        return JSONResponse(head | {"object": "chat.completion", "choices": [choice], "usage": usage} | extra)
    # Nothing is sent until the reply has been checked, so a failure still gets its own status.
    chunks: list[dict[str, Any]] = [
        {"choices": [{"index": 0, "delta": message, "finish_reason": None}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": ending}]} | extra,
    ]
    if (asked.stream_options or {}).get("include_usage"):
        chunks.append({"choices": [], "usage": usage})
    events = [json.dumps(head | {"object": "chat.completion.chunk"} | chunk) for chunk in chunks]
    return Response(
        "".join(f"data: {event}\n\n" for event in (*events, "[DONE]")), media_type="text/event-stream"
    )
