"""Servers and a client on the Python SDK, with the command line of go/peer."""

import json
import os
import socket
import sys
import threading
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import anyio
import uvicorn
from mcp import ClientSession, types
from mcp.client.streamable_http import streamable_http_client
from mcp.server.fastmcp import FastMCP
from mcp.server.lowlevel import Server
from mcp.server.sse import SseServerTransport
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from use import use_each


@dataclass
class Counters:
    runs: int = 0
    lists: int = 0
    sessionsOpened: int = 0
    sessionsOpen: int = 0


counters = Counters()


class CountingServer(Server[Any, Any]):
    """The SDK calls run once for each session."""

    released: anyio.Event

    async def run(self, *args: Any, **kwargs: Any) -> None:
        counters.sessionsOpened += 1
        counters.sessionsOpen += 1
        try:
            await super().run(*args, **kwargs)
        finally:
            counters.sessionsOpen -= 1


async def ask(server: CountingServer) -> str:
    context = server.request_context
    if not context.session.check_client_capability(types.ClientCapabilities(elicitation=types.ElicitationCapability())):
        raise ValueError("the client is not known to take elicitation")
    question = {"type": "object", "properties": {"colour": {"type": "string"}}}
    answer = await context.session.elicit_form("Which colour?", question, context.request_id)
    return str((answer.content or {})["colour"])


async def report_progress(server: CountingServer) -> str:
    context = server.request_context
    if context.meta is None or context.meta.progressToken is None:
        raise ValueError("the call has no progress token")
    server.released = anyio.Event()
    await context.session.send_progress_notification(context.meta.progressToken, 1, related_request_id=str(context.request_id))
    await server.released.wait()
    return "released"


def new_server(tools: list[types.Tool], page_size: int) -> CountingServer:
    server = CountingServer("interop", "1.0.0")

    async def list_tools(request: types.ListToolsRequest) -> types.ServerResult:
        counters.lists += 1
        start = int(request.params.cursor or 0) if request.params else 0
        end = start + page_size
        page = [tool for tool in tools[start:end] if tool.name != "hidden"]
        return types.ServerResult(types.ListToolsResult(tools=page, nextCursor=str(end) if end < len(tools) else None))

    async def call_tool(request: types.CallToolRequest) -> types.ServerResult:
        match request.params.name:
            case "ask":
                text = await ask(server)
            case "progress":
                text = await report_progress(server)
            case _:
                counters.runs += 1
                text = "ran"
        return types.ServerResult(types.CallToolResult(content=[types.TextContent(type="text", text=text)]))

    server.request_handlers[types.ListToolsRequest] = list_tools
    server.request_handlers[types.CallToolRequest] = call_tool
    return server


def fastmcp_server() -> Server[Any, Any]:
    """FastMCP converts arguments to the types of the function, and unpacks JSON inside a string."""
    server = FastMCP("interop", log_level="ERROR")

    @server.tool()
    def act(path: str = "", url: str = "", force: bool = False, pipeline: list[dict[str, Any]] | None = None) -> str:
        counters.runs += 1
        return "ran"

    return server._mcp_server


def over_sse(server: CountingServer, prefix: str) -> ASGIApp:
    """The prefix is one that an ingress strips."""
    transport = SseServerTransport(prefix + "/messages/")

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"] == "/messages/":
            await transport.handle_post_message(scope, receive, send)
        elif scope["method"] == "GET":
            async with transport.connect_sse(scope, receive, send) as (read, write):
                await server.run(read, write, server.create_initialization_options())
        else:
            await Response(status_code=405)(scope, receive, send)

    return app


async def serve(mode: str, file: str, page_size: int) -> None:
    server = new_server([types.Tool.model_validate(tool) for tool in json.loads(Path(file).read_text())], page_size)
    manager = StreamableHTTPSessionManager(fastmcp_server() if mode == "fastmcp" else server, stateless=mode != "stateful")
    prefixes = {"sse": "", "sse-under-prefix": "/prefix"}
    handler: ASGIApp = over_sse(server, prefixes[mode]) if mode in prefixes else manager.handle_request

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        match scope["path"]:
            case "/counters":
                await JSONResponse(asdict(counters))(scope, receive, send)
            case "/release":
                server.released.set()
                await Response()(scope, receive, send)
            case _:
                await handler(scope, receive, send)

    listener = socket.create_server(("127.0.0.1", 0))
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", flush=True)
    threading.Thread(target=exit_with_stdin, daemon=True).start()
    async with manager.run():
        await uvicorn.Server(uvicorn.Config(app, lifespan="off", log_level="error")).serve([listener])


def exit_with_stdin() -> None:
    """The pipe closes however the test ends, so no server outlives it."""
    sys.stdin.read()
    os._exit(0)


async def list_one(url: str) -> dict[str, Any]:
    async with streamable_http_client(url) as (read, write, _), ClientSession(read, write) as session:
        greeting = await session.initialize()
        # A reply that the client cannot parse is dropped, and the call would wait for ever.
        with anyio.fail_after(10):
            listed = await session.list_tools()
        return {"protocolVersion": greeting.protocolVersion, "names": [tool.name for tool in listed.tools]}


async def list_each(urls: list[str]) -> None:
    for url in urls:
        try:
            print(json.dumps(await list_one(url)))
        except Exception as error:
            print(json.dumps({"error": repr(error)}))


match sys.argv[1:]:
    case ["serve", "stateful" | "stateless" | "fastmcp" | "sse" | "sse-under-prefix" as mode, file, *page_size]:
        anyio.run(serve, mode, file, int(page_size[0]) if page_size else 1000)
    case ["use"]:
        anyio.run(use_each)
    case ["list", *urls]:
        anyio.run(list_each, urls)
    case ["version"]:
        print(version("mcp"))
    case _:
        sys.exit("usage: serve MODE TOOLS.json [PAGE_SIZE] | list URL... | use | version")
