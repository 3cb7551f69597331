"""Every example, every snippet in the docs, and the graphs under `langgraph dev`."""

import ast
import asyncio
import inspect
import json
import os
import re
import runpy
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from fastapi.testclient import TestClient
from langgraph_sdk import get_sync_client

from situ_agent import Situ, VisionModel, cli
from tests.support.pdfs import pdf
from tests.support.pictures import QUESTION, as_url, asking, marked
from tests.support.planner import FakePlanner
from tests.support.processes import ROOT, free_port, is_listening, wait_until
from tests.test_tracing import LangSmith

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PAGES_THAT_ASK_NO_SERVER = ("embedded.md", "scouts.md")


@pytest.fixture
def services(server, monkeypatch):
    with FakePlanner() as planner, LangSmith() as langsmith:
        monkeypatch.setenv("SITU_BASE_URL", server.url)
        monkeypatch.setenv("PLANNER_BASE_URL", planner.origin)
        monkeypatch.setenv("LANGSMITH_ENDPOINT", langsmith.origin)
        yield {"http://localhost:8000/v1": server.url, "http://localhost:8001/v1": planner.origin}


@pytest.mark.parametrize(
    "name", sorted({file.name for file in (ROOT / "examples").glob("*.py")} - {"chatbot.py"})
)
def test_an_example_runs(services, capsys, name):
    runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")
    assert "Answer: " in capsys.readouterr().out


def test_the_chatbot_uploads_streams_and_follows_up(services):
    client = TestClient(runpy.run_path(str(ROOT / "examples" / "chatbot.py"))["app"])
    chat = client.post("/chats", files={"image": marked("green")}).json()["id"]

    def ask(question):
        return re.findall(
            r"event: (.+)\ndata: (.+)",
            client.post(f"/chats/{chat}/questions", json={"question": question}).text,
        )

    assert {name for name, _ in ask("Is there a marker?")} == {
        "path_started",
        "located",
        "answered",
        "selected",
    }
    assert json.loads(ask("What colour is it?")[-1][1])["result"]["answer"] == "green"
    assert ask(" ") == [("error", '{"message": "The question is empty."}')]
    assert client.post("/chats", files={"image": b"text"}).status_code == 422


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_a_pages_python_runs_from_top_to_bottom(services, server, page, tmp_path, monkeypatch):
    (tmp_path / "examples").mkdir()
    (tmp_path / "examples" / "wine.jpg").write_bytes(marked())
    (tmp_path / "cases.jsonl").write_text(
        json.dumps({"image": "examples/wine.jpg", "question": QUESTION, "answer": "blue"})
    )
    (tmp_path / "manual.pdf").write_bytes(pdf(*["Preface"] * 36, "The maximum load is 5 kg."))
    (tmp_path / "invoice.png").write_bytes(marked())
    if page.name == "documents.md":
        server.script = lambda seen: {"probe": "Yes", "answer": "84.10"}.get(seen.kind)
    monkeypatch.chdir(tmp_path)
    source = "\n".join(blocks(page, "python"))
    for address, ours in services.items():
        source = source.replace(address, ours)
    running = eval(compile(source, page.name, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), {"__name__": "docs"})
    if inspect.iscoroutine(running):
        asyncio.run(running)
    assert server.requests or page.name in PAGES_THAT_ASK_NO_SERVER


def test_every_situ_command_in_the_docs_is_valid(server):
    lines = [
        line
        for page in PAGES
        for block in blocks(page, "sh")
        for line in block.replace("\\\n", "").splitlines()
    ]
    commands = [
        found[1]
        for line in lines
        if (found := re.search(r"\bsitu ((?:ask|eval|check|batch|serve)\b[^;]*)", line))
    ]
    assert len(commands) > 10
    for command in commands:
        options = cli.parser().parse_args(shlex.split(command.replace("$n", "4"), comments=True))
        Situ(
            VisionModel.connect(server.url),
            preset=options.preset,
            paths=options.paths,
            selector=options.selector,
        )


def test_the_graphs_run_under_langgraph_dev(services, tmp_path):
    shutil.copytree(ROOT / "graphs", tmp_path / "graphs")
    shutil.copy(ROOT / "langgraph.json", tmp_path)
    port = free_port()
    command = [
        Path(sys.executable).with_name("langgraph"),
        "dev",
        "--no-browser",
        "--no-reload",
        "--port",
        str(port),
    ]
    quiet = {"LANGGRAPH_CLI_NO_ANALYTICS": "1", "LANGGRAPH_NO_VERSION_CHECK": "true"}
    with subprocess.Popen(command, cwd=tmp_path, env=os.environ | quiet, start_new_session=True) as process:
        try:
            assert wait_until(lambda: process.poll() is not None or is_listening(port), 120)
            client = get_sync_client(url=f"http://127.0.0.1:{port}")
            thread = client.threads.create()["thread_id"]
            asked = {"image": as_url(marked()), "question": QUESTION, "options": ["red", "blue"]}
            assert client.runs.wait(thread, "question", input=asked)["result"]["choice"] == "B"
            assert (
                client.runs.wait(thread, "question", input={"question": QUESTION})["result"]["choice"] is None
            )
            with pytest.raises(Exception, match="allowed folders"):
                client.runs.wait(None, "question", input=asked | {"image": str(tmp_path / "langgraph.json")})
            messages = {"messages": [asking(QUESTION, marked())]}
            parts = list(client.runs.stream(None, "chat", input=messages, stream_mode=["custom", "values"]))
            assert [part.data["type"] for part in parts if part.event == "custom"][-1] == "selected"
            assert parts[-1].data["messages"][-1]["content"] == "blue"
            assert client.runs.wait(None, "agent", input=messages)["messages"][-1]["content"].startswith(
                "Answer: blue"
            )
        finally:
            os.killpg(process.pid, signal.SIGKILL)
