"""`from_chat_model` with the chat models and wrappers that users have."""

import httpx
import pytest
from langchain_core.language_models import BaseChatModel, FakeListChatModel
from langchain_core.messages import AIMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_openai import ChatOpenAI
from pydantic import SecretStr

from situ_agent import Situ, SituError, VisionModel
from situ_agent.models.served import faults
from tests.support.pictures import OPTIONS, QUESTION, marked
from tests.support.requests import complete, text_of
from tests.test_servers import failing

TOKEN = {"token": "blue", "logprob": -0.1, "top_logprobs": [{"token": "blue", "logprob": -0.1}]}


class Relay(BaseChatModel):
    """Another provider's model: it takes settings as arguments, and gives OpenAI's logprobs."""

    url: str
    model: str = "Qwen2.5-VL-7B"
    _llm_type = "relay"

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        chat = [{"role": "user", "content": messages[-1].content}]
        reply = httpx.post(
            f"{self.url}/chat/completions", json={"model": "served", "messages": chat, **kwargs}
        )
        choice, usage = reply.raise_for_status().json()["choices"][0], reply.json()["usage"]
        counts = {"input_tokens": usage["prompt_tokens"], "output_tokens": 1, "total_tokens": 0}
        message = AIMessage(choice["message"]["content"], response_metadata=choice, usage_metadata=counts)
        return ChatResult(generations=[ChatGeneration(message=message)])


class LikeOllama(BaseChatModel):
    """Takes settings as fields only, and gives logprobs as a bare list."""

    num_predict: int | None = None
    temperature: float | None = None
    logprobs: bool = False
    top_logprobs: int | None = None
    api_key: SecretStr = SecretStr("open-sesame")
    calls: list = []  # noqa: RUF012
    failures: list = []  # noqa: RUF012
    _llm_type = "like-ollama"

    def _generate(self, messages, stop=None, run_manager=None):
        self.calls.append((self.num_predict, self.temperature, self.logprobs, self.top_logprobs))
        if self.failures:
            raise self.failures.pop()
        info = {"logprobs": [TOKEN], "done_reason": "stop"}
        return ChatResult(generations=[ChatGeneration(message=AIMessage("blue"), generation_info=info)])


@pytest.fixture
def chat(server):
    return ChatOpenAI(base_url=server.url, api_key="key")


def test_bound_settings_are_kept_but_for_those_that_shape_the_reply(server, chat):
    bound = chat.bind(extra_headers={"X-Team": "a"}, extra_body={"priority": 1}, user="ann", max_tokens=1)
    wrapped = bound.bind(stop=["l"], logprobs=False).with_retry().with_config(tags=["mine"])
    assert text_of(VisionModel.from_chat_model(wrapped)) == "blue"
    (seen,) = server.requests
    assert (seen.headers["x-team"], seen.body["priority"], seen.body["user"]) == ("a", 1, "ann")
    assert seen.body["max_tokens"] > 1 and not seen.body.keys() & {"stop", "max_completion_tokens"}


def test_bound_tools_are_not_offered(server, chat):
    complete(VisionModel.from_chat_model(chat.bind_tools([{"name": "search", "parameters": {}}])))
    assert "tools" not in server.requests[0].body


def test_retries_do_not_multiply_with_a_wrappers(server, chat):
    server.script = failing(500)
    with pytest.raises(SituError, match="500: the cause"):
        complete(VisionModel.from_chat_model(chat.with_retry()))
    assert len(server.requests) == faults.ATTEMPTS


def test_the_users_own_http_client_is_used(server):
    client = httpx.AsyncClient(headers={"X-Team": "a"})
    complete(
        VisionModel.from_chat_model(ChatOpenAI(base_url=server.url, api_key="k", http_async_client=client))
    )
    assert server.requests[0].headers["x-team"] == "a"


def test_another_providers_model_runs_the_whole_method(server):
    server.script = failing(503, times=1)
    model = VisionModel.from_chat_model(Relay(url=server.url).bind(user="ann"))
    result = Situ(model, preset="paper", paths=["grounding_crop"]).ask(marked(), QUESTION, OPTIONS)
    assert (result.answer, len(result.candidates[0].samples), model.family.name) == ("blue", 5, "qwen2.5-vl")
    assert {seen.body["user"] for seen in server.requests} == {"ann"}


def test_settings_go_into_a_models_own_fields():
    chat = LikeOllama()
    (completion,) = complete(VisionModel.from_chat_model(chat)).completions
    assert (completion.positions[0].top, chat.calls) == ((("blue", -0.1),), [(256, 0, True, 6)])
    assert chat.num_predict is None


def test_what_with_retry_names_is_retried():
    chat = LikeOllama(failures=[KeyError("busy")])
    assert (
        text_of(VisionModel.from_chat_model(chat.with_retry(retry_if_exception_type=(KeyError,)))) == "blue"
    )


def test_another_providers_error_is_quoted_without_its_key():
    with pytest.raises(SituError, match=r"LikeOllama failed: ValueError: bad key \[hidden\]$"):
        complete(VisionModel.from_chat_model(LikeOllama(failures=[ValueError("bad key open-sesame")])))


def test_a_model_without_logprobs_says_so():
    with pytest.raises(SituError, match="returned no logprobs"):
        complete(VisionModel.from_chat_model(FakeListChatModel(responses=["blue"])))


def test_what_is_not_one_chat_model_says_why(chat):
    for other in (chat | StrOutputParser(), chat.with_fallbacks([chat]), "qwen"):
        with pytest.raises(SituError, match=f"logprobs, which a {type(other).__name__} does not give"):
            VisionModel.from_chat_model(other)
