// The command use. go/peer describes its jobs and outcomes.
import { createInterface } from "node:readline";

export interface Call {
  name: string;
  arguments: Record<string, unknown>;
}

export interface Job {
  url: string;
  version: string;
  sse: boolean;
  calls: Call[];
  releaseURL: string;
}

/** A connected client of either SDK. */
export interface Session {
  version: string | undefined;
  hasSession: boolean;
  listTools(): Promise<{ name: string; description?: string }[]>;
  callTool(call: Call, options: { onprogress(): void; timeout: number }): Promise<unknown>;
  close(): Promise<void>;
}

export type Connect = (job: Job) => Promise<Session>;

/** A client's answer to every elicitation. */
export const answer = { action: "accept" as const, content: { colour: "teal" } };

/** Only ends a call that has failed. */
const timeout = 30_000;

async function use(connect: Connect, job: Job): Promise<object> {
  const session = await connect(job);
  const tools = await session.listTools();
  const results = [];
  for (const call of job.calls) {
    try {
      const result = await session.callTool(call, { onprogress: () => void fetch(job.releaseURL), timeout });
      results.push({ text: (result as { content: { text: string }[] }).content.map((part) => part.text).join("") });
    } catch (error) {
      results.push({ error: String(error) });
    }
  }
  await session.close();
  return { version: session.version, hasSession: session.hasSession, tools, results };
}

export async function useEach(connect: Connect): Promise<void> {
  for await (const line of createInterface({ input: process.stdin })) {
    console.log(JSON.stringify(await use(connect, JSON.parse(line)).catch((error: unknown) => ({ error: String(error) }))));
  }
}
