// Servers and a client on version 1 of the TypeScript SDK, which ends at protocol 2025-11-25.
import { randomUUID } from "node:crypto";

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { Server } from "@modelcontextprotocol/sdk/server/index.js";
import { SSEServerTransport } from "@modelcontextprotocol/sdk/server/sse.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { CallToolRequestSchema, ListToolsRequestSchema } from "@modelcontextprotocol/sdk/types.js";

import { connect } from "./client1.js";
import { withOAuth } from "./oauth.js";
import { counters, type Handler, listed, type Listing, main, question, reportProgress, run, self, text, type Tool } from "./peer.js";

class Sessions<Transport> extends Map<string, Transport> {
  open(id: string, transport: Transport): void {
    counters.sessionsOpened++;
    counters.sessionsOpen = this.set(id, transport).size;
  }

  close(id: string): void {
    this.delete(id);
    counters.sessionsOpen = this.size;
  }
}

function newServer(tools: Tool[]): Server {
  const server = new Server(self, { capabilities: { tools: {} } });
  server.setRequestHandler(ListToolsRequestSchema, ({ params }) => listed(tools, params?.cursor));
  server.setRequestHandler(CallToolRequestSchema, async ({ params }, extra) => {
    switch (params.name) {
      case "ask":
        return text(String((await server.elicitInput(question, { relatedRequestId: extra.requestId })).content?.colour));
      case "progress":
        return reportProgress(() =>
          extra.sendNotification({ method: "notifications/progress", params: { progressToken: params._meta?.progressToken ?? "", progress: 1 } }),
        );
    }
    return run();
  });
  return server;
}

function streamable(tools: Tool[]): Handler {
  const sessions = new Sessions<StreamableHTTPServerTransport>();
  return async (request, response) => {
    const { body } = request as { body?: unknown }; // Express has read it, if it came first
    const known = sessions.get(String(request.headers["mcp-session-id"]));
    if (known) {
      return known.handleRequest(request, response, body);
    }
    const transport: StreamableHTTPServerTransport = new StreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      onsessioninitialized: (id) => sessions.open(id, transport),
      onsessionclosed: (id) => sessions.close(id),
    });
    await newServer(tools).connect(transport);
    await transport.handleRequest(request, response, body);
  };
}

function sse(tools: Tool[]): Handler {
  const sessions = new Sessions<SSEServerTransport>();
  return async (request, response) => {
    const [path, query] = (request.url ?? "").split("?");
    const known = sessions.get(new URLSearchParams(query).get("sessionId") ?? "");
    if (request.method === "GET" && path === "/mcp") {
      const transport = new SSEServerTransport("/messages", response);
      sessions.open(transport.sessionId, transport);
      response.on("close", () => sessions.close(transport.sessionId));
      await newServer(tools).connect(transport);
    } else if (request.method === "POST" && known) {
      await known.handlePostMessage(request, response);
    } else {
      response.writeHead(404).end();
    }
  };
}

async function list(url: URL): Promise<Listing> {
  const client = new Client(self);
  const transport = new StreamableHTTPClientTransport(url);
  await client.connect(transport);
  const { tools } = await client.listTools();
  await client.close();
  return { protocolVersion: transport.protocolVersion, names: tools.map((tool) => tool.name) };
}

await main({ modes: { streamable, sse, oauth: (tools) => withOAuth(streamable(tools)) }, list, connect });
