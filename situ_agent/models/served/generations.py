"""A LangChain result as a `Reply`. Each provider has its own names for the same facts."""

from langchain_core.outputs import Generation, LLMResult

from situ_agent.errors import ModelError
from situ_agent.models.served.bodies import positions_in
from situ_agent.replies.messages import TOP_LOGPROBS, Completion, Reply, Request

LOGPROBS_FIX = (
    "The method needs each token's logprob and its five likeliest rivals. Use a model that gives them; "
    f"start vLLM with --max-logprobs {TOP_LOGPROBS} or more, and check that no proxy removes them."
)
_CUT_OFF = ("length", "content_filter", "max_tokens")


def reply_in(result: LLMResult, request: Request) -> Reply:
    """The reply, without its frame. Raises `ModelError` if it lacks the logprobs that were asked for."""
    generations = result.generations[0][: request.samples]
    if not generations:
        raise ModelError("The server's reply held no choices.")
    completions = tuple(map(_completion, generations))
    spoke = [completion for completion in completions if completion.text]
    if request.logprobs and spoke and not any(p.top for c in spoke for p in c.positions):
        raise ModelError(f"The model returned no logprobs. {LOGPROBS_FIX}")
    usage = getattr(getattr(generations[0], "message", None), "usage_metadata", None) or {}
    return Reply(completions, usage.get("input_tokens", 0), usage.get("output_tokens", 0))


def image_tokens_in(result: LLMResult) -> int:
    """The tokens of the pictures alone, or 0 where the server does not itemise them."""
    details = ((result.llm_output or {}).get("token_usage") or {}).get("prompt_tokens_details") or {}
    return (details.get("multimodal_tokens") or {}).get("image") or details.get("image_tokens") or 0


def _completion(generation: Generation) -> Completion:
    info = getattr(getattr(generation, "message", None), "response_metadata", {}) | (
        generation.generation_info or {}
    )
    reason = info.get("finish_reason") or info.get("done_reason") or info.get("stop_reason")
    try:
        return Completion(
            generation.text, positions_in(info.get("logprobs")), str(reason).lower() in _CUT_OFF
        )
    except (KeyError, TypeError, ValueError, AttributeError):
        raise ModelError("The reply's logprobs are not in OpenAI's or Ollama's format.") from None
