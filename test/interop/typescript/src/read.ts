// Reads a request's body in Base64 from each line of standard input, gives it to the HTTP transport of the SDK version
// in the first argument, and prints the requests and notifications that the SDK took from it.
import { createInterface } from "node:readline";

import { WebStandardStreamableHTTPServerTransport as Transport1 } from "@modelcontextprotocol/sdk/server/webStandardStreamableHttp.js";
import { CallToolRequestSchema } from "@modelcontextprotocol/sdk/types.js";
import { specTypeSchemas, WebStandardStreamableHTTPServerTransport as Transport2 } from "@modelcontextprotocol/server";

type Call = { name: string; arguments?: Record<string, unknown> } | undefined;

// A handler gets a call only after the SDK's schema has parsed it.
const sdks = {
  1: { Transport: Transport1, parseCall: (message: unknown): Call => CallToolRequestSchema.safeParse(message).data?.params },
  2: {
    Transport: Transport2,
    parseCall(message: unknown): Call {
      const parsed = specTypeSchemas.CallToolRequest["~standard"].validate(message);
      return parsed.issues ? undefined : parsed.value.params;
    },
  },
};
const sdk = sdks[process.argv[2] as "1" | "2"];

/** A handler would also see what a key __proto__ made the arguments inherit. */
function withInherited(object: Record<string, unknown>): object {
  return { ...Object.getPrototypeOf(object), ...object };
}

const headers = { "Content-Type": "application/json", Accept: "application/json, text/event-stream" };

for await (const line of createInterface({ input: process.stdin })) {
  const readings: object[] = [];
  const transport = new sdk.Transport({ sessionIdGenerator: undefined });
  transport.onmessage = (message: object) => {
    const method = "method" in message ? message.method : undefined;
    const call = method === "tools/call" ? sdk.parseCall(message) : undefined;
    if (call || (method && method !== "tools/call")) {
      readings.push({ method, name: call?.name, arguments: call?.arguments && withInherited(call.arguments) });
    }
  };
  await transport.handleRequest(new Request("http://127.0.0.1/mcp", { method: "POST", headers, body: Buffer.from(line, "base64") }));
  await transport.close();
  console.log(JSON.stringify(readings));
}
