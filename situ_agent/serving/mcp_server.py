"""`ask_about_image` as an MCP tool. Nothing heavy is imported here, so that a client connects at once."""

import asyncio
import base64
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from itertools import count
from typing import TYPE_CHECKING, Annotated, Any

from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, ImageContent, TextContent, ToolAnnotations
from pydantic import Field

from situ_agent.background import in_own_thread, on_background
from situ_agent.errors import SituError
from situ_agent.prompting import prompt

if TYPE_CHECKING:
    from situ_agent.results import Event
    from situ_agent.situ import Situ

_PROGRESS_SECONDS = 2
_CROP_SIDE = 1024
"""Keeps a reply under the 1 MB that some clients take."""


def create_server(make_situ: Callable[[], "Situ"]) -> MCPServer[Any]:
    """`make_situ` runs in the background once the server has started, and its model is then loaded."""

    @asynccontextmanager
    async def lifespan(server: MCPServer[Any]) -> AsyncIterator["asyncio.Task[Situ]"]:
        making = asyncio.create_task(in_own_thread(make_situ))

        async def load() -> None:
            # The first call meets the same failure, and can report it.
            with suppress(SituError):
                await on_background((await making).pipeline.load())

        loading = asyncio.create_task(load())
        try:
            yield making
        finally:
            loading.cancel()

    server = MCPServer("situ-agent", lifespan=lifespan, log_level="WARNING")

    @server.tool(description=prompt("mcp_tool"), annotations=ToolAnnotations(read_only_hint=True))
    async def ask_about_image(
        image: Annotated[str, Field(description=prompt("mcp_image"))],
        question: Annotated[str, Field(description=prompt("tool_question"))],
        context: Context[Any, Any],
        options: Annotated[list[str] | None, Field(description=prompt("tool_options"))] = None,
        page: Annotated[int | None, Field(description=prompt("mcp_page"))] = None,
    ) -> CallToolResult:
        steps = ["Getting the model ready"]

        async def answer() -> CallToolResult:
            situ = await asyncio.shield(context.request_context.lifespan_context)
            asking = _answer(
                situ, image, question, options, page, lambda e: steps.append(f"{e.path}: {e.type}")
            )
            return await on_background(asking)

        task = asyncio.create_task(answer())
        try:
            for tick in count():
                await context.report_progress(tick, message=steps[-1])
                if (await asyncio.wait([task], timeout=_PROGRESS_SECONDS))[0]:
                    break
            return task.result()
        except SituError as error:
            raise ToolError(str(error)) from None
        finally:
            task.cancel()

    return server


async def _answer(
    situ: "Situ",
    image: str,
    question: str,
    options: list[str] | None,
    page: int | None,
    emit: Callable[["Event"], None],
) -> CallToolResult:
    from situ_agent.agents.tool import summary
    from situ_agent.question import Question
    from situ_agent.workflow.pipeline import Asking
    from situ_agent.workflow.run import Images

    asking = Asking(
        Images.of(image, page), Question.checked(question, options or None), must_look=True, emit=emit
    )
    result = await situ.pipeline.answer(asking)
    content: list[Any] = [TextContent(type="text", text=summary(result, "the image"))]
    if crop := await asyncio.to_thread(result.evidence_jpeg, _CROP_SIDE):
        content.append(
            ImageContent(type="image", data=base64.b64encode(crop).decode(), mime_type="image/jpeg")
        )
    # No structured content: beside it, some clients drop the picture.
    return CallToolResult(content=content)
