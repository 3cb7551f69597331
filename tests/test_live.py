"""Tests against real servers, which run only when asked for.

`LIVE_SERVER=vllm` or `LIVE_SERVER=llama-server` starts that server on a tiny Qwen with random weights. Its
replies mean nothing, so those tests check that requests are accepted, sizes are right and replies parse.
`SITU_BASE_URL` names a running server with real weights, whose answers are checked.
"""

import json
import math
import os
from dataclasses import replace

import pytest
from langchain_openai import ChatOpenAI

from situ_agent import Box, Situ, VisionModel, cli
from situ_agent.replies.messages import JsonSchema, Request
from tests.conftest import LIVE_ENVIRONMENT
from tests.support import real_server
from tests.support.pictures import QUESTION, marked
from tests.support.requests import ASKING, complete, locating, picture, text_of
from tests.support.server import resized

SERVER = os.environ.get("LIVE_SERVER")
PHOTO = marked("blue", (1400, 1050), Box(900, 600, 1100, 800))
COLOURS = ["red", "blue", "green"]


@pytest.fixture(
    scope="module", params=real_server.SETUPS[SERVER] if SERVER else [], ids=lambda each: each.name
)
def setup(request):
    return request.param


@pytest.fixture(scope="module")
def url(setup, tmp_path_factory):
    with real_server.serving(SERVER, setup, tmp_path_factory.mktemp("live")) as address:
        yield address


@pytest.fixture
def model(url):
    return VisionModel.connect(url)


@pytest.mark.parametrize("size", [(448, 448), (672, 672), (1120, 756), (1820, 140), (2240, 1680)])
def test_the_size_that_the_model_saw_is_known(model, setup, size):
    assert complete(model, locating(size)).frame == resized(size, setup.min_pixels, setup.max_pixels)


def test_token_counts_agree_with_the_servers(model):
    sizes = [(896, 896), (1120, 756), (1260, 784)]
    counts = [complete(model, replace(ASKING, pictures=(picture(size),))).prompt_tokens for size in sizes]
    assert (
        len({count - model.family.image_tokens(size) for count, size in zip(counts, sizes, strict=True)}) == 1
    )


def test_samples_come_with_their_logprobs(model):
    completions = complete(model, replace(ASKING, samples=5, temperature=0.7, max_tokens=1)).completions
    assert len(completions) == 5
    for completion in completions:
        top = dict(completion.positions[0].top)
        assert math.exp(top["Yes"]) + math.exp(top["No"]) == pytest.approx(1, abs=0.01)


def test_a_choice_a_schema_and_a_prefix_are_honoured(model):
    assert text_of(model, replace(ASKING, choices=("C", "D"))) in ("C", "D")
    schema = JsonSchema("plan", json.dumps({"enum": ["detail", "count"]}))
    assert json.loads(text_of(model, Request("Plan.", system="Be brief.", schema=schema))) in (
        "detail",
        "count",
    )
    assert text_of(model, replace(ASKING, prefix="Answer:", max_tokens=1)) in ("Yes", "No")
    assert not model.limits.refused


def test_a_chat_model_reaches_the_server(url):
    chat = ChatOpenAI(base_url=url, api_key="none").bind(user="ann").with_retry()
    assert text_of(VisionModel.from_chat_model(chat), replace(ASKING, max_tokens=1)) in ("Yes", "No")


def test_the_check_finds_the_family_and_the_resizing(url, setup, capsys):
    cli.run(["check", "--base-url", url, "--json", "--timeout", "600"])
    findings = {finding["check"]: finding for finding in json.loads(capsys.readouterr().out)}
    assert findings["family"]["status"] == "ok"
    assert "failed" not in (findings["logprobs"]["status"], findings["limits"]["status"])
    assert "IoU" in findings["box alignment"]["detail"]
    assert ("enlarges" in findings["limits"]["detail"]) == (setup.name == "resizing")


@pytest.mark.parametrize("preset", ["paper", "default", "fast"])
def test_every_request_of_a_preset_is_accepted(model, preset):
    result = Situ(model, preset=preset).ask(PHOTO, QUESTION, timeout=600)
    statuses = {candidate.status for candidate in result.candidates}
    assert result.answer.startswith(("Yes", "No")) and not statuses & {"failed", "unusable"}, (
        result.candidates
    )
    assert model.limits.refused <= {"n"}


@pytest.fixture
def real_weights(isolated, monkeypatch):
    if "SITU_BASE_URL" not in LIVE_ENVIRONMENT:
        pytest.skip("SITU_BASE_URL is not set")
    for name, value in LIVE_ENVIRONMENT.items():
        monkeypatch.setenv(name, value)


def test_a_server_with_real_weights_passes_its_check(real_weights):
    assert cli.run(["check"]) == 0


@pytest.mark.parametrize("preset", ["paper", "default"])
def test_real_weights_answer_a_plain_question(real_weights, preset):
    result = Situ(preset=preset).ask(PHOTO, "What colour is the square?", COLOURS)
    assert (result.answer, result.notes) == ("blue", [])
