// The client of version 1 of the TypeScript SDK, for the command use.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { SSEClientTransport } from "@modelcontextprotocol/sdk/client/sse.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import type { Transport } from "@modelcontextprotocol/sdk/shared/transport.js";
import { ElicitRequestSchema, isInitializeRequest } from "@modelcontextprotocol/sdk/types.js";

import { self } from "./peer.js";
import { answer, type Job, type Session } from "./use.js";

export async function connect(job: Job): Promise<Session> {
  const client = new Client(self, { capabilities: { elicitation: {} } });
  client.setRequestHandler(ElicitRequestSchema, () => answer);
  const transport: Transport = job.sse ? new SSEClientTransport(new URL(job.url)) : new StreamableHTTPClientTransport(new URL(job.url));

  // The SDK has no option for the version that it asks for, and tells only the transport which one it got.
  const send = transport.send.bind(transport);
  transport.send = (message, options) => {
    if (isInitializeRequest(message)) {
      message.params.protocolVersion = job.version;
    }
    return send(message, options);
  };
  let version: string | undefined;
  const setVersion = transport.setProtocolVersion?.bind(transport);
  transport.setProtocolVersion = (negotiated) => setVersion?.((version = negotiated));

  await client.connect(transport);
  return {
    version,
    hasSession: transport.sessionId !== undefined,
    async listTools() {
      let page = await client.listTools();
      const tools = page.tools;
      while (page.nextCursor) {
        page = await client.listTools({ cursor: page.nextCursor });
        tools.push(...page.tools);
      }
      return tools;
    },
    callTool: (call, options) => client.callTool(call, undefined, options),
    async close() {
      if (transport instanceof StreamableHTTPClientTransport) {
        await transport.terminateSession();
      }
      await client.close();
    },
  };
}
