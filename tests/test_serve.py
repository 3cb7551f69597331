"""`situ serve`, through the real OpenAI SDK."""

import os
import subprocess
import threading
from contextlib import contextmanager

import httpx
import openai
import pytest
import uvicorn

from situ_agent import Result, Situ, VisionModel, cli
from situ_agent.serving import endpoint
from tests.support.pictures import QUESTION, asking, marked
from tests.support.processes import ROOT, SITU, free_port, is_listening, wait_until

ASKED = [asking(QUESTION, marked())]


@contextmanager
def serving(situ, **settings):
    port = free_port()
    app = endpoint.create_app({"default": situ}, **settings)
    running = uvicorn.Server(uvicorn.Config(app, port=port, log_level="warning"))
    threading.Thread(target=running.run, daemon=True).start()
    assert wait_until(lambda: running.started)
    try:
        yield openai.OpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key="key", max_retries=0)
    finally:
        running.should_exit = True


@pytest.fixture
def client(make):
    with serving(make(preset="fast")) as connected:
        yield connected


def test_the_command_serves_the_presets_and_answers(server):
    port = free_port()
    command = [*SITU, "serve", "--port", str(port), "--base-url", server.url]
    with subprocess.Popen(command, cwd=ROOT, env=os.environ | {"SITU_SERVE_KEY": "key"}) as process:
        try:
            assert wait_until(lambda: process.poll() is not None or is_listening(port))
            client = openai.OpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key="key", max_retries=0)
            assert [model.id for model in client.models.list()][:3] == ["default", "fast", "paper"]
            reply = client.chat.completions.create(model="fast", messages=ASKED)
            with pytest.raises(openai.AuthenticationError):
                client.with_options(api_key="wrong").models.list()
        finally:
            process.kill()
    result = Result.model_validate(reply.situ)
    assert (reply.choices[0].message.content, result.answer, result.preset) == ("blue", "blue", "fast")
    assert reply.usage.prompt_tokens == result.usage.prompt_tokens > 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["--host", "0.0.0.0"], "needs a key"), (["--base-url", "http://localhost:8080/v1"], "itself")],
)
def test_an_unsafe_start_is_refused(arguments, cause, capsys):
    assert cli.run(["serve", *arguments]) == 1
    assert cause in capsys.readouterr().err


def test_a_stream_has_the_reply_the_result_and_usage_whatever_the_models_name(client):
    tools = [{"type": "function", "function": {"name": "clock", "parameters": {"type": "object"}}}]
    options = {"stream": True, "stream_options": {"include_usage": True}, "tools": tools, "temperature": 1}
    text, end, usage = client.chat.completions.create(model="any-name", messages=ASKED, **options)
    assert (text.choices[0].delta.content, end.choices[0].finish_reason) == ("blue", "stop")
    assert (end.situ["status"], end.model, usage.choices) == ("answered", "default", [])
    assert usage.usage.total_tokens > 0


def test_a_multiple_choice_question_in_plain_text_gets_the_format_that_it_asks_for(client, server):
    text = f"Reply in the form 'ANSWER: $LETTER'.\n\n{QUESTION}\n\nA) red\nB) blue\nC) green"
    reply = client.chat.completions.create(model="default", messages=[asking(text, marked())])
    assert (reply.choices[0].message.content, reply.situ["choice"]) == ("ANSWER: B", "B")
    assert not any("$LETTER" in seen.text for seen in server.requests if seen.jpegs)


def test_a_request_without_an_image_goes_to_the_model_as_it_is(client, server):
    server.script = lambda seen: "A title. And more."
    texts = {"system": "Be brief.", "user": "Hi.", "assistant": "Hello."}
    messages = [
        *({"role": r, "content": t} for r, t in texts.items()),
        {"role": "user", "content": "### Task:"},
    ]
    reply = client.chat.completions.create(model="default", messages=messages, max_tokens=50, stop=[" And"])
    (seen,) = server.requests
    assert [m["role"] for m in seen.body["messages"]] == [m["role"] for m in messages]
    assert (reply.choices[0].message.content, seen.text, seen.body["max_tokens"]) == (
        "A title.",
        "### Task:",
        50,
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"n": 2}, "'n'"),
        ({"logprobs": True}, "logprobs"),
        ({"tool_choice": "required"}, "tool_choice"),
        ({"response_format": {"type": "json_object"}}, "response_format"),
        ({"extra_body": {"guided_regex": "a"}}, "guided_regex"),
        ({"messages": []}, "messages"),
        ({"messages": [{"role": "wizard", "content": "Hi"}]}, "role"),
        ({"messages": [asking(QUESTION, b"text")]}, "not an image"),
        (
            {"messages": [{"role": "user", "content": [QUESTION, {"type": "image", "url": __file__}]}]},
            "allow",
        ),
    ],
)
def test_what_cannot_be_honoured_is_a_400(client, server, options, cause):
    with pytest.raises(openai.BadRequestError, match=cause) as caught:
        client.chat.completions.create(**{"model": "default", "messages": ASKED} | options)
    assert caught.value.type == "invalid_request_error" and not server.requests


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "http://localhost:3000"}, 200),
        ({"Host": "other.example"}, 403),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Content-Type": "text/plain"}, 400),
    ],
)
def test_a_foreign_page_cannot_call_it(client, headers, status):
    body = {"messages": [{"role": "user", "content": "Hi"}]}
    assert httpx.post(f"{client.base_url}chat/completions", json=body, headers=headers).status_code == status


def test_a_large_body_is_a_413(client, monkeypatch):
    monkeypatch.setattr(endpoint, "MAX_BODY_BYTES", 1000)
    for body in (b" " * 2000, iter([b" " * 2000])):
        headers = {"Content-Type": "application/json"}
        reply = httpx.post(f"{client.base_url}chat/completions", content=body, headers=headers)
        assert reply.status_code == 413 and "limit" in reply.json()["error"]["message"]


@pytest.mark.parametrize("stream", [False, True])
def test_a_full_queue_is_a_429_and_a_client_that_leaves_cancels_its_requests(server, stream):
    server.delay, model = 60, VisionModel.connect(server.url, max_waiting=0)
    model.max_questions = 1
    with serving(Situ(model, preset="plain")) as client:
        body = {"messages": ASKED, "stream": stream}
        with httpx.Client() as leaving:

            def ask_and_leave():
                with pytest.raises(httpx.ReadTimeout):
                    leaving.post(f"{client.base_url}chat/completions", json=body, timeout=3)

            (thread := threading.Thread(target=ask_and_leave)).start()
            assert wait_until(lambda: server.requests)
            with pytest.raises(openai.RateLimitError) as caught:
                client.chat.completions.create(model="default", messages=ASKED)
            thread.join()
        assert int(caught.value.response.headers["Retry-After"]) > 0
        assert wait_until(lambda: server.requests[0].abandoned, 10)
