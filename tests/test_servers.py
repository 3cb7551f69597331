"""Servers as they are configured, and as they fail."""

import asyncio
import itertools
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain_openai import ChatOpenAI

from situ_agent import Box, Situ, SituError, VisionModel, background
from situ_agent.models import admission
from situ_agent.models.served import faults
from situ_agent.replies.messages import JsonSchema, Request
from tests.support.pictures import CORNER, EIGHT_K, OPTIONS, QUESTION, marked
from tests.support.processes import wait_until
from tests.support.server import Refusal


def failing(status, times=None, when=lambda seen: True):
    count = itertools.count()

    def script(seen):
        if when(seen) and (times is None or next(count) < times):
            raise Refusal(status, "the cause")

    return script


@pytest.mark.parametrize("itemises", [False, True])
@pytest.mark.parametrize("tokens", [1280, 2048, 5120])
def test_boxes_land_on_a_server_that_shrinks_images(make, server, tokens, itemises):
    server.max_pixels, server.itemises_tokens = tokens * 28 * 28, itemises
    situ = make(preset="paper", paths=["grounding_crop"])
    assert situ.ask(marked("blue", EIGHT_K, CORNER), QUESTION).evidence[0].iou(CORNER) > 0.6
    first, second = server.requests
    assert first.sizes != first.frames and second.sizes == second.frames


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
    assert {len(seen.jpegs) for seen in server.requests} == {1}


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


def test_the_key_is_in_no_error_even_if_the_server_repeats_it(server):
    server.api_key = "right"
    with pytest.raises(SituError, match="SITU_API_KEY") as caught:
        Situ(VisionModel.connect(server.url, api_key="wrong-secret")).ask(marked(), QUESTION)
    assert "wrong-secret" not in str(caught.value)
    assert caught.value.__cause__ is None


def test_openais_key_is_not_sent_to_another_server(make, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-private")
    make(preset="plain").ask(marked(), QUESTION)
    assert "sk-private" not in str(server.requests[0].headers)


def test_an_unreachable_server_is_named():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(SituError, match=f"Cannot reach the server at http://{address}/v1"):
            Situ(VisionModel.connect(address)).ask(marked(), QUESTION)


def test_at_the_timeout_the_best_so_far_comes_back(make, server):
    server.delay = lambda seen: 60 if seen.kind == "locate" else 0
    result = make(preset="paper").ask(marked(), QUESTION, timeout=3)
    assert [c.status for c in result.candidates] == ["answered", "failed", "failed", "answered"]
    assert "timeout of 3 s" in result.notes[0]
    assert wait_until(lambda: server.of_kind("locate")[0].abandoned)


def test_at_the_timeout_with_no_answer_it_raises(make, server):
    server.delay = 60
    with pytest.raises(SituError, match="timeout"):
        make(preset="fast", timeout=0.5).ask(marked(), QUESTION)


async def test_cancelling_a_question_cancels_its_requests(make, server):
    server.delay = 60
    asking = asyncio.create_task(make().aask(marked(), QUESTION))
    assert await asyncio.to_thread(wait_until, lambda: len(server.requests) > 10)
    asking.cancel()
    assert await asyncio.to_thread(wait_until, lambda: all(seen.abandoned for seen in server.requests))


def test_leaving_a_stream_cancels_its_requests(make, server):
    server.delay = 60
    events = make(preset="plain").stream(marked(), QUESTION)
    next(events)
    assert wait_until(lambda: server.requests)
    events.close()
    assert wait_until(lambda: server.requests[0].abandoned)


def test_one_situ_serves_many_loops_and_threads(make):
    situ = make(preset="fast")
    with ThreadPoolExecutor(3) as threads:
        answers = threads.map(
            lambda c: asyncio.run(situ.aask(marked(c), QUESTION)).answer, ["red", "blue", "green"] * 2
        )
    assert list(answers) == ["red", "blue", "green"] * 2
    assert situ.ask(marked("yellow"), QUESTION).answer == "yellow"


async def test_questions_share_one_limit_and_the_queue_is_not_their_time(server):
    server.delay = 0.4
    situ = Situ(VisionModel.connect(server.url, max_in_flight=2), preset="plain", timeout=2)
    results = await asyncio.gather(
        *(situ.aask(marked(size=(200, 200)), f"{QUESTION} {n}") for n in range(16))
    )
    assert len(results) == len(server.requests) == 16
    assert server.most_in_flight() == 2


async def test_waiting_questions_are_not_decoded(make, server, monkeypatch):
    monkeypatch.setattr(admission, "DECODED_BYTES", 25_000_000)
    server.delay, situ = 0.3, make(preset="plain")
    await asyncio.gather(*(situ.aask(marked(box=Box(n, n, 99, 99)), QUESTION) for n in range(6)))
    assert server.most_in_flight() <= 2


PLAN = JsonSchema("plan", '{"type": "object"}')


def complete(model, request):
    async def asking():
        await model.ready()
        return await model.complete(request)

    return background.run_sync(asking())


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
