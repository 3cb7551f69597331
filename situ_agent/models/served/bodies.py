"""Reads a server's reply body. Servers that claim OpenAI's format put errors and text in several places."""

import json
from typing import Any

Json = dict[str, Any]
_INTERRUPTED = ("error", "abort")


def parsed(text: str) -> Any:
    """The body as JSON, or as the text itself. An event stream that was not asked for becomes one reply."""
    try:
        if not text.lstrip().startswith(("data:", "event:", ":")):
            return json.loads(text)
        events = [line[5:].strip() for line in text.split("\n") if line.startswith("data:")]
        return _joined([json.loads(event) for event in events if event != "[DONE]"])
    except (ValueError, TypeError, AttributeError, RecursionError):
        return text


def _joined(chunks: list[Json]) -> Json:
    whole: Json = {}
    pieces: dict[int, list[Json]] = {}
    for chunk in chunks:
        whole |= {key: value for key, value in chunk.items() if value}
        for choice in chunk.get("choices") or ():
            pieces.setdefault(choice.get("index", 0), []).append(choice)
    whole["choices"] = [
        {
            "message": {"content": "".join((part.get("delta") or {}).get("content") or "" for part in parts)},
            "logprobs": {"content": [entry for part in parts for entry in _entries(part.get("logprobs"))]},
            "finish_reason": next(filter(None, (part.get("finish_reason") for part in parts)), "abort"),
        }
        for parts in pieces.values()
    ]
    return whole


def error_in(body: Any) -> tuple[int, str] | None:
    """The status and reason of a failure that came with HTTP 200."""
    if not isinstance(body, dict):
        return error_in(body[0]) if isinstance(body, list) and body else None
    for choice in body.get("choices") or ():
        if choice.get("error") or choice.get("finish_reason") in _INTERRUPTED:
            return error_in(choice) or (503, "it gave up the reply half way.")
    is_bare = not body.keys() & {"choices", "data"} and any(
        isinstance(body.get(key), str) for key in ("message", "detail", "msg")
    )
    if not (body.get("error") or body.get("errors") or is_bare):
        return None
    code = str((body["error"] if isinstance(body.get("error"), dict) else body).get("code"))
    return int(code) if code.isdecimal() and 400 <= int(code) < 600 else 400, reason_in(body)


def reason_in(body: Any) -> str:
    """The words of an error, however deep they are wrapped."""
    if isinstance(body, list):
        return " ".join(map(reason_in, body))
    if not isinstance(body, dict):
        return str(body)
    key = next((key for key in ("error", "errors", "message", "detail", "msg") if body.get(key)), None)
    if not key:
        return json.dumps(body)
    if key == "error" and isinstance(body[key], str) and body.get("message"):
        return f"{body[key]}: {reason_in(body['message'])}"
    # OpenAI names the parameter at fault in `param`, and FastAPI in `loc`.
    reason, where = reason_in(body[key]), body.get("param") or body.get("loc")
    return reason if not where or str(where) in reason else f"{reason} ({where})"


def as_model_list(body: Json | list[Json]) -> Json:
    entries = body if isinstance(body, list) else body["data"] or ()
    return {"data": [entry for entry in entries if entry["id"]]}


def as_chat_reply(body: Json) -> Json:
    """A chat reply with each choice's text in `message.content`, and only the fields that are read."""
    choices = [
        {
            "index": index,
            "message": {"role": "assistant", "content": _content(choice)},
            "logprobs": {"content": _entries(choice.get("logprobs"))},
            "finish_reason": choice.get("finish_reason"),
        }
        for index, choice in enumerate(body["choices"])
    ]
    return {"choices": choices, "usage": dict(body.get("usage") or {})}


def _content(choice: Json) -> str:
    message = choice.get("message") or choice.get("delta") or {"content": choice["text"]}
    content = message.get("content") or ""
    if not isinstance(content, str):
        return "".join(part["text"] for part in content if part.get("type", "text") == "text")
    if content or choice.get("finish_reason") != "stop":
        return content
    # A reasoning parser on a model that does not reason files the whole reply as a thought. The tokens
    # show the difference: after a real thought comes a marker that ends it, before the end token.
    thought = (message.get("reasoning_content") or message.get("reasoning") or "").strip()
    tokens = "".join(entry["token"] for entry in _entries(choice.get("logprobs"))[:-1])
    return thought if len(tokens.strip()) <= len(thought) else ""


def _entries(logprobs: Any) -> list[Json]:
    """The tokens of a reply, from OpenAI's chat format, its older columns, or Ollama's bare list."""
    if not isinstance(logprobs, dict):
        return list(logprobs or ())
    if logprobs.get("content") or not logprobs.get("top_logprobs"):
        return list(logprobs.get("content") or ())
    columns = zip(logprobs["tokens"], logprobs["token_logprobs"], logprobs["top_logprobs"], strict=True)
    return [
        {
            "token": token,
            "logprob": logprob,
            "top_logprobs": [{"token": rival, "logprob": value} for rival, value in (top or {}).items()],
        }
        for token, logprob, top in columns
    ]
