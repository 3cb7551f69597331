"""`situ mcp`, through the SDK's own client."""

import asyncio
import base64

from mcp import Client, StdioServerParameters

from situ_agent.serving.mcp_server import create_server
from tests.support import eyes
from tests.support.pictures import OPTIONS, QUESTION, as_url, marked
from tests.support.processes import ROOT, SITU, run_python, wait_until


async def test_it_answers_with_a_crop_and_reads_only_allowed_folders(server, tmp_path):
    (tmp_path / "open").mkdir()
    for name in ("open/a.jpg", "b.jpg"):
        (tmp_path / name).write_bytes(marked())
    arguments = [*SITU[1:], "mcp", "--base-url", server.url, "--allow-folder", str(tmp_path / "open")]
    progress = []

    async def note(done, total, message):
        progress.append(message)

    async with Client(StdioServerParameters(command=SITU[0], args=arguments, cwd=ROOT)) as client:
        (tool,) = (await client.list_tools()).tools
        assert (tool.name, tool.input_schema["required"]) == ("ask_about_image", ["image", "question"])
        asked = {"image": str(tmp_path / "open/a.jpg"), "question": QUESTION, "options": OPTIONS}
        text, crop = (await client.call_tool(tool.name, asked, progress_callback=note)).content
        refused = await client.call_tool(tool.name, asked | {"image": str(tmp_path / "b.jpg")})
        missing = await client.call_tool(
            tool.name, {"image": asked["image"], "question": "The giraffe's age?"}
        )
    assert "Answer: blue" in text.text and "Status: answered" in text.text and progress
    x1, _, x2, _ = eyes.look(base64.b64decode(crop.data))[1]["blue"]
    assert x2 - x1 > 0.1
    assert refused.is_error and "--allow-folder" in refused.content[0].text
    assert [("not_found" in each.text) for each in missing.content] == [True]


async def test_a_cancelled_call_cancels_its_requests(make, server):
    server.delay = 60
    async with Client(create_server(lambda: make(preset="plain"))) as client:
        asked = {"image": as_url(marked()), "question": QUESTION}
        call = asyncio.create_task(client.call_tool("ask_about_image", asked))
        assert await asyncio.to_thread(wait_until, lambda: server.requests)
        call.cancel()
        assert await asyncio.to_thread(wait_until, lambda: server.requests[0].abandoned, 10)


def test_it_is_ready_before_anything_heavy_is_loaded():
    script = (
        "import sys, situ_agent.cli.mcp, situ_agent.serving.mcp_server; print('langgraph' in sys.modules)"
    )
    assert run_python("-c", script).strip() == "False"
