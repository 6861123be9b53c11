"""The command use. go/peer describes its jobs and outcomes."""

import json
import sys
from contextlib import AsyncExitStack
from datetime import timedelta
from typing import Any, TypedDict

import httpx
from mcp import ClientSession, McpError, types
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.context import RequestContext

# It only ends a request that has failed.
TIMEOUT = timedelta(seconds=30)


class Call(TypedDict):
    name: str
    arguments: dict[str, Any]


class Job(TypedDict):
    url: str
    version: str
    sse: bool
    calls: list[Call]
    releaseURL: str


async def answer(context: RequestContext[ClientSession, Any], params: types.ElicitRequestParams) -> types.ElicitResult:
    return types.ElicitResult(action="accept", content={"colour": "teal"})


async def list_tools(session: ClientSession) -> list[dict[str, str | None]]:
    page = await session.list_tools()
    tools = page.tools
    while page.nextCursor:
        page = await session.list_tools(params=types.PaginatedRequestParams(cursor=page.nextCursor))
        tools += page.tools
    return [{"name": tool.name, "description": tool.description} for tool in tools]


async def use(job: Job, http: httpx.AsyncClient) -> dict[str, Any]:
    async def release(progress: float, total: float | None, message: str | None) -> None:
        await http.get(job["releaseURL"])

    async def call_tool(session: ClientSession, call: Call) -> dict[str, str]:
        try:
            result = await session.call_tool(call["name"], call["arguments"], progress_callback=release)
        except McpError as error:
            return {"error": str(error)}
        return {"text": "".join(part.text for part in result.content if isinstance(part, types.TextContent))}

    # The SDK has no option for the version that it asks for.
    types.LATEST_PROTOCOL_VERSION = job["version"]
    async with AsyncExitStack() as stack:
        session_id = None
        if job["sse"]:
            read, write = await stack.enter_async_context(sse_client(job["url"]))
        else:
            read, write, session_id = await stack.enter_async_context(streamable_http_client(job["url"], http_client=http))
        session = await stack.enter_async_context(ClientSession(read, write, TIMEOUT, elicitation_callback=answer))
        greeting = await session.initialize()
        return {
            "version": greeting.protocolVersion,
            "hasSession": session_id is not None and session_id() is not None,
            "tools": await list_tools(session),
            "results": [await call_tool(session, call) for call in job["calls"]],
        }


async def use_each() -> None:
    # No connection is kept, since one would lie unwatched between jobs.
    async with httpx.AsyncClient(timeout=TIMEOUT.seconds, limits=httpx.Limits(max_keepalive_connections=0)) as http:
        for line in sys.stdin:
            try:
                print(json.dumps(await use(json.loads(line), http)), flush=True)
            except Exception as error:
                print(json.dumps({"error": repr(error)}), flush=True)
