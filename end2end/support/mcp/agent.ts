// The official MCP clients. The TypeScript one opens a session; the Python one speaks the revision without.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { homedir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import {
  type CallToolResult,
  Client,
  SSEClientTransport,
  StreamableHTTPClientTransport,
  type Tool,
} from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { expect } from "@playwright/test";
import { test as base } from "../fixtures.ts";
import { BIN_DIR, type Server } from "../server.ts";

export const PYTHON = process.env.POLS_TEST_PYTHON ?? join(homedir(), ".cache/pols/python/bin/python");
export const PATIENT = { timeout: 280_000 };

type Arguments = Record<string, unknown>;
export type Target =
  | { command: string; args: string[]; env: Record<string, string> }
  | { url: string; headers: Record<string, string> };

export function polsMcp(args: string[], env: Record<string, string>): Target {
  return { command: join(BIN_DIR, "pols"), args: ["mcp", ...args], env };
}

export function stdio(server: Server, toolset = "pols"): Target {
  return polsMcp(["--toolset", toolset], { POLS_URL: server.url, POLS_API_KEY: server.apiKey ?? "" });
}

export function http(server: Server, toolset = "pols"): Target {
  return {
    url: `${server.url}/mcp?toolset=${toolset}`,
    headers: { authorization: `Bearer ${server.apiKey ?? ""}` },
  };
}

export async function connect(to: Target): Promise<Client> {
  const client = new Client({ name: "pols tests", version: "1" });
  if ("command" in to) await client.connect(new StdioClientTransport({ ...to, stderr: "ignore" }));
  // eslint-disable-next-line @typescript-eslint/no-deprecated -- it is the older transport that is tested
  else if (to.url.includes("/sse?")) await client.connect(new SSEClientTransport(new URL(to.url)));
  else await client.connect(new StreamableHTTPClientTransport(new URL(to.url), { requestInit: to }));
  return client;
}

/** Both clients check each result against its tool's output schema. */
export class Agent {
  readonly #succeeded = new Set<string>();

  constructor(
    readonly tools: Tool[],
    private readonly send: (name: string, args: Arguments) => Promise<CallToolResult>,
    readonly close: () => Promise<unknown>,
  ) {}

  async result(name: string, args: Arguments = {}): Promise<CallToolResult> {
    const result = await this.send(name, args);
    expect(result.isError ? textOf(result) : "", name).toBe("");
    this.#succeeded.add(name);
    return result;
  }

  async call<T = Arguments>(name: string, args: Arguments = {}): Promise<T> {
    return (await this.result(name, args)).structuredContent as T;
  }

  /** The text of the tool error that the call must give. */
  async refusal(name: string, args: Arguments): Promise<string> {
    const result = await this.send(name, args);
    expect(result.isError, `${name} gave ${textOf(result).slice(0, 300)}`).toBe(true);
    return textOf(result);
  }

  expectAllUsed(count: number): void {
    expect([...this.#succeeded].sort()).toEqual(this.tools.map((tool) => tool.name).sort());
    expect(this.tools).toHaveLength(count);
  }
}

export function textOf(result: CallToolResult): string {
  return result.content.map((block) => (block.type === "text" ? block.text : "")).join("");
}

export function pictureOf(result: CallToolResult): Buffer {
  return Buffer.from(result.content.find((block) => block.type === "image")?.data ?? "", "base64");
}

export function pngSize(png: Buffer): number[] {
  expect(png.toString("latin1", 1, 4)).toBe("PNG");
  return [png.readUInt32BE(16), png.readUInt32BE(20)];
}

const SDKS = {
  async TypeScript(target: Target): Promise<Agent> {
    const client = await connect(target);
    const send = (name: string, args: Arguments) => client.callTool({ name, arguments: args }, PATIENT);
    return new Agent((await client.listTools()).tools, send, () => client.close());
  },

  async Python(target: Target): Promise<Agent> {
    const bridge = spawn(PYTHON, [
      "-X",
      "utf8",
      join(import.meta.dirname, "bridge.py"),
      JSON.stringify(target),
    ]);
    const ended = once(bridge, "close");
    let log = "";
    bridge.stderr.on("data", (text: Buffer) => (log += text.toString()));
    const lines = createInterface(bridge.stdout)[Symbol.asyncIterator]();
    const next = async <T>() => {
      const line = await lines.next();
      if (line.done) throw new Error(await ended.then(() => `the Python client ended:\n${log}`));
      return JSON.parse(line.value) as T;
    };
    const send = (name: string, args: Arguments) => {
      bridge.stdin.write(`${JSON.stringify({ name, arguments: args })}\n`);
      return next<CallToolResult>();
    };
    return new Agent((await next<{ tools: Tool[] }>()).tools, send, () => (bridge.stdin.end(), ended));
  },
};

interface Fixtures {
  /** Connects a client for the length of the test. */
  agent: (target: Target, sdk?: keyof typeof SDKS) => Promise<Agent>;
}

export const test = base.extend<Fixtures, { ownWorker: undefined }>({
  // A worker fixture that the console's tests lack gives these a worker, and so a server, of their own.
  ownWorker: [({}, use) => use(undefined), { scope: "worker", auto: true }],
  agent: async ({}, use) => {
    const agents: Agent[] = [];
    await use(async (target, sdk = "TypeScript") => {
      const agent = await SDKS[sdk](target);
      agents.push(agent);
      return agent;
    });
    await Promise.all(agents.map((agent) => agent.close()));
  },
});

export function api(server: Server, method: string, path: string, body?: unknown): Promise<Response> {
  const headers = { authorization: `Bearer ${server.apiKey ?? ""}` };
  return fetch(`${server.url}/api/v1${path}`, { method, headers, body: JSON.stringify(body) });
}
