"""Credentials reach their own server, and no other server and no error."""

import base64
import html
import json
import traceback
from urllib.parse import quote

import pytest
from langchain_openai import ChatOpenAI

from situ_agent import SituError, VisionModel
from tests.support.requests import complete, text_of
from tests.support.server import FakeVllm, Loopback, Refusal

KEY = "k/x+1=&Zq"


def error_of(model):
    with pytest.raises(SituError) as caught:
        complete(model)
    assert caught.value.__context__ is None
    return "".join(traceback.format_exception(caught.value))


def echoing(server, spell=str):
    def script(seen):
        said = [server.paths[-1], *(seen.headers.get(name, "") for name in ("authorization", "x-gate"))]
        raise Refusal(400, f"Not for you: {spell(' '.join(said))}")

    server.script = script


def in_url(text):
    return quote(text, safe="")


@pytest.mark.parametrize(
    "spell",
    [
        str,
        quote,
        in_url,
        lambda text: in_url(in_url(text)),
        html.escape,
        lambda t: json.dumps(t).replace("/", "\\/"),
    ],
)
def test_an_echoed_key_is_masked_however_it_is_escaped(server, spell):
    echoing(server, spell)
    error = error_of(VisionModel.connect(server.url, api_key=KEY))
    assert "Not for you" in error and "Zq" not in error


def test_a_wrong_key_names_the_fix(server):
    server.api_key = "right"
    error = error_of(VisionModel.connect(server.url, api_key="wrong-secret"))
    assert "SITU_API_KEY" in error and "wrong-secret" not in error


def test_a_password_in_the_address_is_sent_and_masked(server):
    echoing(server, lambda text: f"{text} (ann:pw)")
    error = error_of(VisionModel.connect(server.url.replace("//", "//ann:pw@")))
    basic = base64.b64encode(b"ann:pw").decode()
    assert server.requests[0].headers["authorization"] == f"Basic {basic}"
    assert basic not in error and ":pw" not in error


def test_a_key_in_the_path_or_a_header_is_masked(server):
    server.prefix_path = "/s3cr3t"
    echoing(server)
    chat = ChatOpenAI(base_url=server.url, api_key="key", default_headers={"X-Gate": "open-sesame"})
    error = error_of(VisionModel.from_chat_model(chat))
    assert f"{server.origin}/[hidden]/v1" in error
    assert "s3cr3t" not in error and "sesame" not in error


@pytest.mark.parametrize(
    "build",
    [VisionModel.connect, lambda url: VisionModel.from_chat_model(ChatOpenAI(base_url=url, api_key="key"))],
)
def test_a_query_stays_apart_from_the_path_and_is_masked(server, build):
    echoing(server)
    assert "abc" not in error_of(build(f"{server.url}?key=abc"))
    assert server.paths == ["/v1/models?key=abc", "/v1/chat/completions?key=abc"]


def test_nothing_that_the_environment_holds_for_openai_is_sent(server, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "ORGANIZATION", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", f"private-{name}")
    complete(VisionModel.from_chat_model(ChatOpenAI(base_url=server.url, api_key="key")))
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gate: private-gate\nauthorization: Bearer private")
    complete(VisionModel.connect(server.url))
    assert ["private" in str(seen.headers) for seen in server.requests] == [False, False]


def test_an_organisation_that_the_user_names_is_sent(server):
    complete(VisionModel.from_chat_model(ChatOpenAI(base_url=server.url, api_key="key", organization="ours")))
    assert server.requests[0].headers["openai-organization"] == "ours"


@pytest.mark.parametrize("key", ["abc\n", " abc "])
def test_space_around_a_key_is_dropped(server, key):
    server.api_key = "abc"
    assert text_of(VisionModel.from_chat_model(ChatOpenAI(base_url=server.url, api_key=key))) == "blue"
    assert text_of(VisionModel.connect(server.url, api_key=key)) == "blue"


def test_a_line_break_inside_a_key_is_named(server):
    with pytest.raises(SituError, match="line break"):
        VisionModel.connect(server.url, api_key="first\nsecond")
    error = error_of(VisionModel.from_chat_model(ChatOpenAI(base_url=server.url, api_key="first\nsecond")))
    assert "line break" in error and "second" not in error


def test_a_redirect_to_another_server_is_not_followed(server):
    class Redirecting(Loopback):
        def respond(self, handler, raw):
            handler.send(307, {}, Location=server.origin + handler.path)

    with Redirecting() as first:
        assert f"redirects to {server.url}" in error_of(VisionModel.connect(first.origin, api_key=KEY))
    assert server.paths == []


def test_a_redirect_within_the_server_is_followed():
    class Moved(FakeVllm):
        def respond(self, handler, raw):
            if handler.path.startswith("/old"):
                return handler.send(307, {}, Location=handler.path.removeprefix("/old"))
            return super().respond(handler, raw)

    with Moved() as server:
        assert text_of(VisionModel.connect(f"{server.origin}/old/v1")) == "blue"
