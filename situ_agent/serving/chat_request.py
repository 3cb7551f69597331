"""The body of a chat completion request: what is honoured, what is ignored and what is refused."""

import json
from itertools import groupby
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from situ_agent.conversation import Conversation
from situ_agent.errors import InputError
from situ_agent.replies.messages import JsonSchema, Request

_TEXT_TOKENS = 1024
"""For a request without an image that names no limit."""

# None of these can make a reply wrong: they tune sampling, label the request, or only offer tools.
_HARMLESS = {
    *("top_p", "top_k", "min_p", "seed", "frequency_penalty", "presence_penalty", "repetition_penalty"),
    *("user", "metadata", "store", "service_tier", "safety_identifier", "prompt_cache_key", "prediction"),
    *("tools", "functions", "parallel_tool_calls", "reasoning_effort", "verbosity", "prompt_cache_retention"),
}
_HARMLESS_VALUES: dict[str, tuple[object, ...]] = {
    "n": (1,),
    "logprobs": (False,),
    "top_logprobs": (0,),
    "logit_bias": ({},),
    "modalities": (["text"],),
    "tool_choice": ("auto", "none"),
    "function_call": ("auto", "none"),
}


class ChatRequest(BaseModel):
    model_config = ConfigDict(extra="allow")

    model: str = ""
    messages: list[dict[str, Any]] = Field(min_length=1)
    stream: bool | None = None
    stream_options: dict[str, Any] | None = None
    max_tokens: int | None = Field(None, ge=1)
    max_completion_tokens: int | None = Field(None, ge=1)
    temperature: float | None = Field(None, ge=0, le=2)
    stop: str | list[str] | None = None
    response_format: dict[str, Any] | None = None

    @staticmethod
    def read(body: bytes | bytearray) -> "ChatRequest":
        try:
            request = ChatRequest.model_validate_json(body)
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(f"{'.'.join(map(str, first['loc'])) or 'The body'}: {first['msg']}.") from None
        for name, value in (request.model_extra or {}).items():
            if value is not None and name not in _HARMLESS and value not in _HARMLESS_VALUES.get(name, ()):
                raise InputError(f"The parameter {name[:40]!r} cannot be honoured here. Leave it out.")
        return request

    @property
    def token_limit(self) -> int | None:
        return self.max_completion_tokens or self.max_tokens

    @property
    def json_schema(self) -> JsonSchema | None:
        wanted = self.response_format or {}
        if wanted.get("type", "text") == "text":
            return None
        named = wanted.get("json_schema") if isinstance(wanted.get("json_schema"), dict) else {}
        schema = (named or {}).get("schema") or {"type": "object"}
        return JsonSchema(str((named or {}).get("name") or "reply"), json.dumps(schema))

    def as_text_request(self, conversation: Conversation) -> Request:
        """A conversation without images, for the model as it is."""
        spoken = groupby(conversation.texts, key=lambda each: each[0])
        merged = [(is_user, "\n\n".join(text for _, text in run)) for is_user, run in spoken]
        texts = [""] * (not merged or not merged[0][0]) + [text for _, text in merged]
        prefix = "" if len(texts) % 2 else texts.pop()
        return Request(
            texts[-1],
            turns=tuple(zip(texts[:-1:2], texts[1::2], strict=True)),
            system=conversation.system,
            prefix=prefix,
            schema=self.json_schema,
            max_tokens=self.token_limit or _TEXT_TOKENS,
            temperature=self.temperature or 0.0,
            logprobs=False,
        )

    def until_stop(self, text: str) -> str:
        for stop in filter(None, [self.stop] if isinstance(self.stop, str) else self.stop or ()):
            text = text.partition(stop)[0]
        return text
