// Servers and a client on version 2 of the TypeScript SDK.
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { toNodeHandler } from "@modelcontextprotocol/node";
import {
  acceptedContent,
  type CallToolResult,
  createMcpHandler,
  fromJsonSchema,
  inputRequired,
  type InputRequiredResult,
  McpServer,
  ProtocolError,
  ProtocolErrorCode,
  Server,
  type ServerContext,
} from "@modelcontextprotocol/server";

import { connect } from "./client2.js";
import { type Handler, listed, type Listing, main, question, reportProgress, run, self, text, type Tool } from "./peer.js";

async function call(name: string, { mcpReq }: ServerContext): Promise<CallToolResult | InputRequiredResult> {
  switch (name) {
    case "ask": {
      const answer = acceptedContent(mcpReq.inputResponses, "colour");
      return answer ? text(String(answer.colour)) : inputRequired({ inputRequests: { colour: inputRequired.elicit(question) } });
    }
    case "progress":
      return reportProgress(() =>
        mcpReq.notify({ method: "notifications/progress", params: { progressToken: mcpReq._meta?.progressToken, progress: 1 } }),
      );
  }
  return run();
}

function highLevel(tools: Tool[], legacy?: "reject"): Handler {
  // The factory runs for each request, and compiling a schema is slow.
  const compiled = tools.map((tool) => ({ name: tool.name, inputSchema: fromJsonSchema(tool.inputSchema) }));
  const factory = (): McpServer => {
    const server = new McpServer(self);
    for (const { name, inputSchema } of compiled) {
      server.registerTool(name, { inputSchema }, (_, context) => call(name, context));
    }
    // disable() would also refuse the tool's calls.
    server.server.setRequestHandler("tools/list", ({ params }) => listed(tools, params?.cursor));
    return server;
  };
  return toNodeHandler(createMcpHandler(factory, { legacy }));
}

/** Each tool returns an array, which the SDK wraps in an object for older callers. */
function withArrays(tools: Tool[]): Handler {
  const outputSchema = fromJsonSchema({ type: "array", items: { type: "integer" } });
  const factory = (): McpServer => {
    const server = new McpServer(self);
    for (const { name } of tools) {
      server.registerTool(name, { outputSchema }, () => ({ ...run(), structuredContent: [1, 2] }));
    }
    return server;
  };
  return toNodeHandler(createMcpHandler(factory));
}

function lowLevel(tools: Tool[]): Handler {
  const factory = (): Server => {
    const server = new Server(self, { capabilities: { tools: {} } });
    server.setRequestHandler("tools/list", ({ params }) => listed(tools, params?.cursor));
    server.setRequestHandler("tools/call", ({ params }, context) => {
      if (!tools.some((tool) => tool.name === params.name)) {
        throw new ProtocolError(ProtocolErrorCode.InvalidParams, `No tool is named ${params.name}`);
      }
      return call(params.name, context);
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
  modes: { "high-level": highLevel, "modern-only": (tools) => highLevel(tools, "reject"), "low-level": lowLevel, arrays: withArrays },
  list,
  connect,
});
