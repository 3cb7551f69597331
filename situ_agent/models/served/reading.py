"""A chat reply in OpenAI's format, as a `Reply`."""

from situ_agent.errors import ModelError
from situ_agent.models.served.bodies import Json
from situ_agent.replies.messages import TOP_LOGPROBS, Completion, Position, Reply, Request

LOGPROBS_FIX = (
    "The method needs each token's logprob and its five likeliest rivals. Use a model that gives them; "
    f"start vLLM with --max-logprobs {TOP_LOGPROBS} or more, and check that no proxy removes them."
)
_CUT_OFF = ("length", "content_filter", "max_tokens")


def reply_in(body: Json, request: Request) -> Reply:
    """The reply, without its frame. Raises `ModelError` if it lacks the logprobs that were asked for."""
    try:
        completions = tuple(_completion(each, request.prefix) for each in body["choices"][: request.samples])
        counts = [int(body["usage"].get(name) or 0) for name in ("prompt_tokens", "completion_tokens")]
    except (KeyError, TypeError, ValueError, AttributeError):
        raise ModelError("The reply's logprobs or usage are not in OpenAI's format.") from None
    if not completions:
        raise ModelError("The server's reply held no choices.")
    spoke = [completion for completion in completions if completion.text]
    if request.logprobs and spoke and not any(p.top for c in spoke for p in c.positions):
        raise ModelError(f"The model returned no logprobs. {LOGPROBS_FIX}")
    return Reply(completions, counts[0], counts[1])


def image_tokens_in(body: Json) -> int:
    """The tokens of the pictures alone, or 0 where the server does not itemise them."""
    details = body["usage"].get("prompt_tokens_details") or {}
    return (details.get("multimodal_tokens") or {}).get("image") or details.get("image_tokens") or 0


def _completion(choice: Json, prefix: str) -> Completion:
    positions = tuple(
        Position(*_token(entry), tuple(map(_token, entry.get("top_logprobs") or ())))
        for entry in choice["logprobs"]["content"]
    )
    text, written = choice["message"]["content"], "".join(position.token for position in positions)
    if written and not written.lstrip().startswith(prefix):
        # llama-server repeats the prefix in the text. Its tokens show that the model did not write it.
        text = text.removeprefix(prefix)
    return Completion(text, positions, choice["finish_reason"] in _CUT_OFF)


def _token(entry: Json) -> tuple[str, float]:
    """JSON has no NaN, so servers write null."""
    return entry["token"], float("nan" if entry.get("logprob") is None else entry["logprob"])
