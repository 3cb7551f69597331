"""What the real langsmith client uploads, to a loopback endpoint."""

import json
from collections import defaultdict
from email import message_from_bytes

import pytest
from langsmith import Client, tracing_context

from situ_agent import shrink_images
from tests.support.graphs import around
from tests.support.pictures import QUESTION, as_url, asking, marked, textured_8k
from tests.support.processes import run_python
from tests.support.server import Loopback


class LangSmith(Loopback):
    def __init__(self):
        self.uploaded, self._runs = b"", defaultdict(dict)

    def respond(self, handler, raw):
        if handler.path.endswith("/runs/multipart"):
            self.uploaded += raw
            form = message_from_bytes(
                f"Content-Type: {handler.headers['Content-Type']}\r\n\r\n".encode() + raw
            )
            for part in form.get_payload():
                _, run, *field = part.get_param("name", header="Content-Disposition").split(".")
                value = json.loads(part.get_payload(decode=True))
                self._runs[run] |= {field[0]: value} if field else value
        limits = {"size_limit": 100, "size_limit_bytes": 10**8, "scale_up_qsize_trigger": 1000}
        threads = {"scale_up_nthreads_limit": 1, "scale_down_nempty_trigger": 4}
        handler.send(200, {"batch_ingest_config": {"use_multipart_endpoint": True, **limits, **threads}})

    def under(self, parent):
        children = [
            run for run in self._runs.values() if run.get("parent_run_id") == (parent and parent["id"])
        ]
        return {run["name"]: run for run in children}

    def within(self, ancestor):
        return [
            run for run in self._runs.values() if run["dotted_order"].startswith(ancestor["dotted_order"])
        ]


@pytest.fixture
def langsmith():
    with LangSmith() as endpoint:
        yield endpoint


def traced(langsmith, work, **settings):
    client = Client(api_url=langsmith.origin, api_key="trace-key", **settings)
    with tracing_context(enabled=True, client=client):
        work()
    client.flush()


@pytest.mark.parametrize(("preset", "path"), [("paper", "grid_crop"), ("default", "zoom")])
def test_a_question_is_one_small_readable_tree(make, langsmith, monkeypatch, preset, path):
    monkeypatch.setenv("SITU_API_KEY", "the-secret-key")
    situ = make(preset=preset)
    traced(langsmith, lambda: situ.ask(as_url(textured_8k()), QUESTION))
    (root,) = langsmith.under(None).values()
    steps = langsmith.under(root)
    assert {"prepare", "entropy_reducer", "direct", path} <= set(steps)
    assert set(steps) <= {"prepare", "plan", "entropy_reducer", *situ.preset.paths}
    inside = {(run["run_type"], run["name"]): run for run in langsmith.within(steps[path])}
    assert {("tool", path), ("llm", "probe"), ("llm", "answer")} <= set(inside)
    assert "data:image/jpeg;base64," in json.dumps(inside["llm", "answer"]["inputs"])
    assert "mean_entropy" in json.dumps(inside["llm", "answer"]["outputs"])
    assert "uncertainty" in json.dumps(steps[path]["outputs"])
    assert 1 in [
        candidate.get("rank") for candidate in steps["entropy_reducer"]["outputs"]["result"]["candidates"]
    ]
    assert len(langsmith.uploaded) < 500_000
    assert b"the-secret-key" not in langsmith.uploaded


def test_a_search_by_probes_is_small_too(make, server, langsmith):
    server.root = "acme/seer"
    traced(langsmith, lambda: make().ask(textured_8k(), QUESTION))
    assert 50_000 < len(langsmith.uploaded) < 500_000


def test_langsmiths_variables_are_enough_and_hide_inputs_is_honoured(server, langsmith):
    script = (
        "from situ_agent import Situ; from tests.support.pictures import *; Situ().ask(marked(), QUESTION)"
    )
    variables = {
        "LANGSMITH_TRACING": "true",
        "LANGSMITH_ENDPOINT": langsmith.origin,
        "LANGSMITH_API_KEY": "key",
    }
    run_python("-c", script, SITU_BASE_URL=server.url, LANGSMITH_HIDE_INPUTS="true", **variables)
    assert list(langsmith.under(None)) == ["situ"]
    assert b"base64" not in langsmith.uploaded and QUESTION.encode() not in langsmith.uploaded


def test_a_parents_images_are_left_alone_unless_it_shrinks_them(make, langsmith):
    chat = around(make().as_node(style="brief"))
    traced(langsmith, lambda: chat.invoke({"messages": [asking(QUESTION, marked())]}))
    assert as_url(marked()).encode() in langsmith.uploaded
    (root,) = langsmith.under(None).values()
    assert list(langsmith.under(langsmith.under(root)["vqa"])) == ["situ"]
    langsmith.uploaded = b""
    hidden = {"hide_inputs": shrink_images, "hide_outputs": shrink_images}
    traced(langsmith, lambda: chat.invoke({"messages": [asking(QUESTION, textured_8k())]}), **hidden)
    assert 50_000 < len(langsmith.uploaded) < 600_000
