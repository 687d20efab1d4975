// Work of the size that one of the limits of docs/limits.md allows, and what all such cases share.

import type { Server } from "../../../end2end/support/server.ts";
import { type Api, apiOf } from "../api.ts";
import { range } from "../turns.ts";

export interface LimitCase {
  name: string;
  /** At the limit, or just below it. */
  size: number;
  before?: (size: number) => Promise<unknown>;
  work: (size: number) => Promise<unknown>;
  after?: () => Promise<unknown>;
}

/** A server with a running sandbox named `bench`. */
export interface Fixture {
  server: Server;
  api: Api;
  /** Both throw if the command fails. */
  exec: (request: object) => Promise<void>;
  bash: (script: string) => Promise<void>;
  removeAll: (list: string, each?: string) => Promise<void>;
}

export const [KIB, MIB, GIB] = [2 ** 10, 2 ** 20, 2 ** 30];
export const SANDBOX = "/sandboxes/bench";

/** Words that differ, so that nothing is quick because it repeats. */
export const text = (bytes: number) =>
  range(Math.ceil(bytes / 3))
    .map((number) => `w${number.toString(36)}`)
    .join(" ")
    .slice(0, bytes);

export const values = (count: number, value: (number: number) => string) =>
  Object.fromEntries(range(count).map((number) => [`V${number}`, value(number)]));

export async function fixtureOf(server: Server): Promise<Fixture> {
  await server.pols(["new", "bench"]);
  const api = apiOf(server);
  const exec = async (request: object) => {
    const result = await api<{ exit_code: number }>("POST", `${SANDBOX}/exec`, request);
    if (result.exit_code !== 0) throw new Error(`a command failed: ${JSON.stringify(result).slice(0, 300)}`);
  };
  const removeAll = async (list: string, each = list) => {
    const { items } = await api<{ items: { id: string }[] }>("GET", list);
    for (const { id } of items) await api("DELETE", `${each}/${id}`);
  };
  return { server, api, exec, bash: (script) => exec({ command: ["bash", "-ec", script] }), removeAll };
}
