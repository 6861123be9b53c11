// Servers and a client on version 2 of the TypeScript SDK.
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { toNodeHandler } from "@modelcontextprotocol/node";
import { createMcpHandler, fromJsonSchema, McpServer, ProtocolError, ProtocolErrorCode, Server } from "@modelcontextprotocol/server";

import { type Handler, listed, type Listing, main, run, self, type Tool } from "./peer.js";

function highLevel(tools: Tool[], legacy?: "reject"): Handler {
  // The factory runs for each request, and compiling a schema is slow.
  const compiled = tools.map((tool) => ({ name: tool.name, inputSchema: fromJsonSchema(tool.inputSchema) }));
  const factory = (): McpServer => {
    const server = new McpServer(self);
    for (const { name, inputSchema } of compiled) {
      server.registerTool(name, { inputSchema }, run);
    }
    // disable() would also refuse the tool's calls.
    server.server.setRequestHandler("tools/list", () => listed(tools));
    return server;
  };
  return toNodeHandler(createMcpHandler(factory, { legacy }));
}

function lowLevel(tools: Tool[]): Handler {
  const factory = (): Server => {
    const server = new Server(self, { capabilities: { tools: {} } });
    server.setRequestHandler("tools/list", () => listed(tools));
    server.setRequestHandler("tools/call", ({ params }) => {
      if (!tools.some((tool) => tool.name === params.name)) {
        throw new ProtocolError(ProtocolErrorCode.InvalidParams, `No tool is named ${params.name}`);
      }
      return run();
    });
    return server;
  };
  return toNodeHandler(createMcpHandler(factory));
}

async function list(url: URL): Promise<Listing> {
  const client = new Client(self, { versionNegotiation: { mode: "auto" } });
  await client.connect(new StreamableHTTPClientTransport(url));
  const { tools } = await client.listTools();
  const protocolVersion = client.getNegotiatedProtocolVersion();
  await client.close();
  return { protocolVersion, names: tools.map((tool) => tool.name) };
}

await main({
  modes: { "high-level": highLevel, "modern-only": (tools) => highLevel(tools, "reject"), "low-level": lowLevel },
  list,
});
