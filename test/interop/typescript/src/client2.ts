// The client of version 2 of the TypeScript SDK, for the command use.
import { Client, type ClientOptions, SSEClientTransport, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";

import { self } from "./peer.js";
import { answer, type Job, type Session } from "./use.js";

export async function connect(job: Job): Promise<Session> {
  const versions: ClientOptions = job.version >= "2026-07-28" ? { versionNegotiation: { mode: "auto" } } : { supportedProtocolVersions: [job.version] };
  const client = new Client(self, { capabilities: { elicitation: {} }, ...versions });
  client.setRequestHandler("elicitation/create", () => answer);
  const streamable = job.sse ? undefined : new StreamableHTTPClientTransport(new URL(job.url));
  await client.connect(streamable ?? new SSEClientTransport(new URL(job.url)));
  return {
    version: client.getNegotiatedProtocolVersion(),
    hasSession: streamable?.sessionId !== undefined,
    listTools: async () => (await client.listTools()).tools, // it follows the cursors itself
    callTool: (call, options) => client.callTool(call, options),
    async close() {
      await streamable?.terminateSession();
      await client.close();
    },
  };
}
