// The command line that every SDK's program shows to the suite. go/peer describes it.
import { readFileSync } from "node:fs";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";

import { type Connect, useEach } from "./use.js";

export interface Tool {
  name: string;
  description?: string;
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
  connect: Connect;
}

export const self = { name: "interop", version: "1.0.0" };

/** Served at /counters. */
export const counters = { runs: 0, lists: 0, sessionsOpened: 0, sessionsOpen: 0 };

type TextResult = { content: { type: "text"; text: string }[] };

export function text(text: string): TextResult {
  return { content: [{ type: "text", text }] };
}

/** The handler of every tool but ask and progress. */
export function run(): TextResult {
  counters.runs++;
  return text("ran");
}

/** What the tool ask elicits. */
export const question = {
  message: "Which colour?",
  requestedSchema: { type: "object" as const, properties: { colour: { type: "string" as const } } },
};

let release = (): void => {};

/** The handler of the tool progress. It ends only after a request to /release. */
export async function reportProgress(notify: () => Promise<void>): Promise<TextResult> {
  const released = new Promise<void>((resolve) => (release = resolve));
  await notify();
  await released;
  return text("released");
}

let pageSize = Infinity;

/** Leaves out the tool that servers run but do not list. */
export function listed(tools: Tool[], cursor = "0"): { tools: Tool[]; nextCursor?: string } {
  counters.lists++;
  const end = Number(cursor) + pageSize;
  const page = tools.slice(Number(cursor), end).filter((tool) => tool.name !== "hidden");
  return end < tools.length ? { tools: page, nextCursor: String(end) } : { tools: page };
}

export async function main(sdk: SDK): Promise<void> {
  const [command, first, second, third] = process.argv.slice(2);
  if (command === "serve" && first in sdk.modes && second) {
    pageSize = Number(third ?? Infinity);
    serve(sdk.modes[first](JSON.parse(readFileSync(second, "utf8"))));
  } else if (command === "list" && first) {
    for (const url of process.argv.slice(3)) {
      console.log(JSON.stringify(await sdk.list(new URL(url)).catch((error: unknown) => ({ error: String(error) }))));
    }
  } else if (command === "use") {
    await useEach(sdk.connect);
  } else {
    throw new Error("usage: serve MODE TOOLS.json [PAGE_SIZE] | list URL... | use");
  }
}

function serve(handler: Handler): void {
  const server = createServer(async (request, response) => {
    if (request.url === "/counters") {
      response.end(JSON.stringify(counters));
    } else if (request.url === "/release") {
      release();
      response.end();
    } else {
      await handler(request, response);
    }
  });
  server.listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${(server.address() as AddressInfo).port}/mcp`));
  // The pipe closes however the test ends, so no server outlives it.
  process.stdin.on("end", () => process.exit()).resume();
}
