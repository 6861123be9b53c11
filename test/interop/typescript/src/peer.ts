// The command line that every SDK's program shows to the suite:
//
//   serve MODE TOOLS.json   prints the MCP endpoint's URL, and serves until standard input ends
//   list URL...             prints a line for each server, with what the SDK's client makes of its tools
import { readFileSync } from "node:fs";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";

export interface Tool {
  name: string;
  inputSchema: { type: "object" };
}

export interface Listing {
  protocolVersion: string | undefined;
  names: string[];
}

export type Handler = (request: IncomingMessage, response: ServerResponse) => Promise<void>;

export interface SDK {
  modes: Record<string, (tools: Tool[]) => Handler>;
  list(url: URL): Promise<Listing>;
}

export const self = { name: "interop", version: "1.0.0" };

/** Served at /counters. */
export const counters = { runs: 0, sessionsOpened: 0, sessionsOpen: 0 };

/** The handler of every tool. */
export function run(): { content: { type: "text"; text: string }[] } {
  counters.runs++;
  return { content: [{ type: "text", text: "ran" }] };
}

/** Leaves out the tool that servers run but do not list. */
export function listed(tools: Tool[]): { tools: Tool[] } {
  return { tools: tools.filter((tool) => tool.name !== "hidden") };
}

export async function main(sdk: SDK): Promise<void> {
  const [command, first, second] = process.argv.slice(2);
  if (command === "serve" && first in sdk.modes && second) {
    serve(sdk.modes[first](JSON.parse(readFileSync(second, "utf8"))));
  } else if (command === "list" && first) {
    for (const url of process.argv.slice(3)) {
      console.log(JSON.stringify(await sdk.list(new URL(url)).catch((error: unknown) => ({ error: String(error) }))));
    }
  } else {
    throw new Error("usage: serve MODE TOOLS.json | list URL...");
  }
}

function serve(handler: Handler): void {
  const server = createServer(async (request, response) => {
    if (request.url === "/counters") {
      response.end(JSON.stringify(counters));
    } else {
      await handler(request, response);
    }
  });
  server.listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${(server.address() as AddressInfo).port}/mcp`));
  // The pipe closes however the test ends, so no server outlives it.
  process.stdin.on("end", () => process.exit()).resume();
}
