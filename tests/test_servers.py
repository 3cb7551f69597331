"""Servers that differ in what they take, how they fail and where they put a reply."""

import itertools
import json
import socket
import time
from dataclasses import replace

import pytest
from langchain_openai import ChatOpenAI

from situ_agent import Box, Situ, SituError, VisionModel
from situ_agent.errors import Unavailable
from situ_agent.models.served import faults
from situ_agent.models.served import model as served
from situ_agent.replies.messages import JsonSchema, Request
from tests.support.pictures import CORNER, EIGHT_K, OPTIONS, QUESTION, marked
from tests.support.requests import ASKING, complete, text_of
from tests.support.server import Loopback, Refusal

PLAN = JsonSchema("plan", '{"type": "object"}')


def failing(status, times=None, when=lambda seen: True):
    count = itertools.count()

    def script(seen):
        if when(seen) and (times is None or next(count) < times):
            raise Refusal(status, "the cause")

    return script


@pytest.mark.parametrize("is_stated", [True, False])
def test_a_small_context_is_adapted_to(make, server, is_stated):
    server.max_model_len, server.states_context = 2048, is_stated
    result = make().ask(marked("blue", EIGHT_K, CORNER), QUESTION, OPTIONS)
    assert (result.answer, result.notes) == ("blue", [])
    assert result.evidence[0].iou(CORNER) > 0.6


def test_one_image_a_prompt_is_adapted_to_once(make, server):
    server.max_images, situ = 1, make(paths=["zoom"])
    assert situ.ask(marked(), QUESTION).answer == "blue"
    server.requests.clear()
    assert situ.ask(marked("red"), QUESTION).answer == "red"
    assert max(len(seen.jpegs) for seen in server.requests) == 1


@pytest.mark.parametrize("samples", ["ignores", "refuses"])
def test_a_server_without_n_gets_one_request_a_seed(make, server, samples):
    server.samples = samples
    result = make(preset="paper", paths=["direct"]).ask(marked(), QUESTION)
    assert len(result.candidates[0].samples) == result.usage.requests == 5
    assert [seen.body["seed"] for seen in server.requests][-5:] == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(("prefix", "requests"), [("honours", 1), ("ignores", 2), ("refuses", 2)])
def test_a_server_without_assistant_prefixes(make, server, prefix, requests):
    server.root, server.prefix = "SmolVLM", prefix
    assert make(preset="plain").ask(marked(box=Box(0, 0, 99, 99)), QUESTION, OPTIONS).choice == "C"
    assert len(server.requests) == requests


@pytest.mark.parametrize("setting", [{"gives_logprobs": False}, {"max_logprobs": 0}])
def test_missing_logprobs_is_an_error_with_the_fix(make, server, setting):
    vars(server).update(setting)
    with pytest.raises(SituError, match="--max-logprobs 6"):
        make().ask(marked(), QUESTION)


@pytest.mark.parametrize("status", [429, 500, 503, 0])
def test_passing_faults_are_retried(make, server, status):
    server.script = failing(status, times=2)
    assert make(preset="plain").ask(marked(), QUESTION).answer == "grey"
    assert len(server.requests) == 3


def test_retries_do_not_multiply_with_the_chat_models_own(server):
    server.script = failing(500)
    chat = ChatOpenAI(base_url=server.url, api_key="key", max_retries=3)
    with pytest.raises(SituError, match="500: the cause"):
        Situ(VisionModel.from_chat_model(chat), preset="plain").ask(marked(), QUESTION)
    assert len(server.requests) == faults.ATTEMPTS


@pytest.mark.parametrize("status", [400, 401, 404])
def test_refusals_are_not_retried_and_name_the_cause(make, server, status):
    server.script = failing(status)
    with pytest.raises(SituError, match=f"{status}: the cause"):
        make(preset="plain").ask(marked(), QUESTION)
    assert len(server.requests) == 1


def test_an_unreachable_server_is_named():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(SituError, match=f"Cannot reach the server at http://{address}/v1"):
            Situ(VisionModel.connect(address)).ask(marked(), QUESTION)


@pytest.mark.parametrize(
    ("asked", "parameter", "value"),
    [
        (
            {"schema": PLAN},
            "response_format",
            {"type": "json_schema", "json_schema": {"name": "plan", "schema": {"type": "object"}}},
        ),
        ({"choices": ("A", "B")}, "structured_outputs", {"choice": ["A", "B"]}),
    ],
)
def test_a_constraint_is_sent_until_the_server_refuses_it(server, asked, parameter, value):
    server.script, server.refuses = lambda seen: "A", (parameter,)
    model = VisionModel.connect(server.url)
    for _ in range(2):
        assert complete(model, Request("Pick.", system="Be brief.", **asked)).completions[0].text == "A"
    assert [seen.body.get(parameter) for seen in server.requests] == [value, None, None]
    assert server.requests[0].body["messages"][0]["role"] == "system"


def test_a_constraint_that_is_refused_in_unknown_words_is_dropped_too(server):
    refuse = failing(400, when=lambda seen: "response_format" in seen.body)
    server.script, model = lambda seen: refuse(seen) or "{}", VisionModel.connect(server.url)
    assert [text_of(model, Request("Plan.", schema=PLAN)) for _ in range(2)] == ["{}", "{}"]
    assert ["response_format" in seen.body for seen in server.requests] == [True, False, False]


@pytest.mark.parametrize(
    ("owner", "parameter", "value"),
    [("llamacpp", "grammar", 'root ::= "A" | "B"'), ("sglang", "regex", "(A|B)")],
)
def test_a_choice_is_constrained_in_the_servers_own_way(server, owner, parameter, value):
    server.owned_by = owner
    complete(VisionModel.connect(server.url), Request("Pick.", choices=("A", "B")))
    assert server.requests[0].body[parameter] == value


@pytest.mark.parametrize(
    ("parameter", "status", "message"),
    [
        ("top_k", 400, "top_k must be -1 (disable), or at least 1, got 0."),
        ("repetition_penalty", 400, "Unrecognized request argument supplied: repetition_penalty"),
        ("max_tokens", 400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."),
        ("seed", 422, [{"loc": ["body", "seed"], "msg": "Extra inputs are not permitted", "input": "top_k"}]),
        ("top_p", 400, "`temperature` and `top_p` cannot both be specified for this model."),
        ("temperature", 400, "Unsupported value: 'temperature' does not support 0 with this model."),
        ("chat_template_kwargs", 500, "Unsupported param: chat_template_kwargs"),
    ],
)
def test_one_refused_parameter_is_left_out_from_then_on(server, parameter, status, message):
    def script(seen):
        if parameter in seen.body:
            raise Refusal(status, message)

    server.root, server.script, model = "Qwen3-VL", script, VisionModel.connect(server.url)
    assert [text_of(model) for _ in range(2)] == ["blue", "blue"]
    refused, *accepted = (seen.body for seen in server.requests)
    assert [refused.keys() - body.keys() for body in accepted] == [{parameter}] * 2
    assert ASKING.max_tokens in (accepted[0].get("max_tokens"), accepted[0].get("max_completion_tokens"))


def test_a_server_that_gives_five_rivals_is_asked_for_five(server):
    server.max_logprobs = 5
    assert text_of(VisionModel.connect(server.url)) == "blue"


def test_a_refused_system_message_joins_the_prompt(server):
    def script(seen):
        if seen.body["messages"][0]["role"] == "system":
            raise Refusal(400, "System role not supported")

    server.script = script
    complete(VisionModel.connect(server.url), Request("Hello.", system="Be brief."))
    assert server.requests[-1].text == "Be brief.\n\nHello."


@pytest.mark.parametrize(("owner", "effort"), [("library", "none"), ("vllm", None)])
def test_thinking_is_turned_off_with_a_switch_that_the_server_reads(server, owner, effort):
    server.root, server.owned_by = "qwen3-vl:8b", owner
    complete(VisionModel.connect(server.url))
    body = server.requests[0].body
    assert (body.get("reasoning_effort"), body["chat_template_kwargs"]) == (
        effort,
        {"enable_thinking": False},
    )


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (400, "image item with length {} exceeds the pre-allocated encoder cache size 3000"),
        (413, "Request Entity Too Large"),
    ],
)
def test_views_shrink_for_a_server_that_refuses_large_ones(make, server, status, message):
    def script(seen):
        if (tokens := max((w * h // 28**2 for w, h in seen.frames), default=0)) > 3000:
            raise Refusal(status, message.format(tokens))

    server.root, server.convention, server.script = "GLM-4.5V", "thousandths", script
    situ = make(preset="plain")
    for colour in ("blue", "red"):
        assert situ.ask(marked(colour, (2400, 1600), Box(900, 900, 1100, 1100)), QUESTION).answer == colour
    assert len(server.requests) == 3


@pytest.mark.parametrize(
    "shaped",
    [
        lambda words: {"error": {"message": words}},
        lambda words: {"error": words},
        lambda words: {"object": "error", "message": words, "code": 400},
        lambda words: {"detail": words},
        lambda words: [{"error": {"code": 400, "message": words}}],
        lambda words: {
            "choices": [{"message": {"content": "red"}, "error": {"code": 400, "message": words}}]
        },
        lambda words: f"data: {json.dumps({'error': {'message': words}})}\n\n".encode(),
    ],
)
def test_an_error_sent_with_status_200_is_quoted_and_adapted_to(make, server, shaped):
    server.rewrite = lambda reply: shaped("the quota is spent")
    with pytest.raises(SituError, match="the quota is spent"):
        complete(VisionModel.connect(server.url))
    too_long = shaped("the request exceeds the available context size")
    server.rewrite = lambda reply: too_long if reply["usage"]["prompt_tokens"] > 600 else reply
    image = marked("blue", (800, 800), Box(100, 100, 400, 400))
    assert make(preset="plain").ask(image, QUESTION).answer == "blue"


def as_thought(choice):
    return choice | {"message": {"content": None, "reasoning_content": choice["message"]["content"]}}


def as_parts(choice):
    parts = [{"type": "thinking", "thinking": "red?"}, {"type": "text", "text": choice["message"]["content"]}]
    return choice | {"message": {"role": "assistant", "content": parts}}


def as_columns(choice):
    entries = choice["logprobs"]["content"]
    logprobs = {
        "tokens": [entry["token"] for entry in entries],
        "token_logprobs": [entry["logprob"] for entry in entries],
        "top_logprobs": [{r["token"]: r["logprob"] for r in entry["top_logprobs"]} for entry in entries],
    }
    return {"text": choice["message"]["content"], "logprobs": logprobs, "finish_reason": "stop"}


def as_events(reply):
    (choice,) = reply["choices"]
    parts = [{"delta": choice["message"], "logprobs": choice["logprobs"]}, {"finish_reason": "stop"}]
    events = [*({"choices": [part]} for part in parts), {"choices": [], "usage": reply["usage"]}]
    return "".join(f"data: {text}\n\n" for text in [*map(json.dumps, events), "[DONE]"]).encode()


def each_choice(change):
    return lambda reply: reply | {"choices": list(map(change, reply["choices"]))}


@pytest.mark.parametrize("is_wrapped", [False, True])
@pytest.mark.parametrize("rewrite", [*map(each_choice, (as_thought, as_parts, as_columns)), as_events])
def test_a_reply_in_an_unusual_place_is_read_as_the_usual_one(server, rewrite, is_wrapped):
    chat = ChatOpenAI(base_url=server.url, api_key="key")
    model = VisionModel.from_chat_model(chat) if is_wrapped else VisionModel.connect(server.url)
    usual = complete(model)
    server.rewrite = rewrite
    assert complete(model) == usual
    assert server.requests[0].body["stream"] is False


def test_a_prefix_that_the_server_repeats_is_not_part_of_the_reply(server):
    server.rewrite = each_choice(lambda choice: choice | {"message": {"content": "Answer:blue"}})
    assert text_of(VisionModel.connect(server.url), replace(ASKING, prefix="Answer:")) == "blue"


def test_a_real_thought_with_nothing_after_it_is_no_reply(server):
    server.script = lambda seen: "Maybe red.</think>"
    message = {"content": None, "reasoning_content": "Maybe red."}
    server.rewrite = each_choice(lambda choice: choice | {"message": message})
    assert text_of(VisionModel.connect(server.url)) == ""


def test_a_reply_that_the_server_gave_up_is_asked_for_again(server):
    aborted = each_choice(lambda choice: choice | {"message": {"content": "bl"}, "finish_reason": "abort"})
    server.rewrite = lambda reply: aborted(reply) if len(server.requests) == 1 else reply
    assert text_of(VisionModel.connect(server.url)) == "blue"


@pytest.mark.parametrize("body", [b"<html>Welcome</html>", {"result": "blue"}, {"choices": ["blue"]}, []])
def test_a_reply_in_another_format_is_an_error(server, body):
    server.rewrite = lambda reply: body
    with pytest.raises(SituError, match="not in OpenAI's format"):
        complete(VisionModel.connect(server.url))


class Endless(Loopback):
    def __init__(self, path, status, chunk, pause=0):
        self.path, self.status, self.chunk, self.pause, self.sent = path, status, chunk, pause, 0

    def respond(self, handler, raw):
        if not handler.path.endswith(self.path):
            return handler.send(200, {"data": [{"id": "served"}]})
        handler.send_response(self.status)
        handler.end_headers()
        while True:
            self.sent += handler.wfile.write(self.chunk)
            time.sleep(self.pause)


@pytest.mark.parametrize(("path", "status"), [("completions", 200), ("completions", 500), ("models", 200)])
def test_a_reply_without_end_is_cut_off(path, status):
    with Endless(path, status, b" " * 2**20) as server, pytest.raises(SituError, match="limit of 16 MB"):
        complete(VisionModel.connect(server.origin))
    assert server.sent < 40 * 2**20


def test_a_model_list_that_trickles_is_given_up(monkeypatch):
    monkeypatch.setattr(served, "LISTING_SECONDS", 0.2)
    with Endless("models", 200, b" ", pause=0.02) as server, pytest.raises(Unavailable, match="did not list"):
        complete(VisionModel.connect(server.origin))
