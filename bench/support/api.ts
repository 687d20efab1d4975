// The REST API, without a process for each call.

import { createHash, randomBytes } from "node:crypto";
import type { Server } from "../../end2end/support/server.ts";

export const NO_RATE_LIMIT = ["--rate-limit", "1000000"];

export type Api = <T = unknown>(method: string, path: string, body?: unknown) => Promise<T>;

export function apiOf(server: Server, key = server.apiKey): Api {
  return async <T>(method: string, path: string, body?: unknown) => {
    const reply = await fetch(`${server.url}/api/v1${path}`, {
      method,
      headers: { authorization: `Bearer ${key}` },
      body: body === undefined ? null : JSON.stringify(body),
    });
    const text = await reply.text();
    if (!reply.ok) throw new Error(`${method} ${path}: ${reply.status} ${text.slice(0, 300)}`);
    return (text ? JSON.parse(text) : undefined) as T;
  };
}

/** The key of the owner of a second org. */
export async function otherOrgKey(server: Server): Promise<string> {
  const key = `pols_${randomBytes(16).toString("hex")}`;
  const [org, user] = ["'org-000000000001'", "'usr-000000000001'"];
  await server.sql(`
    INSERT INTO orgs (id, name, created_at) VALUES (${org}, 'Other', 0);
    INSERT INTO users (id, email, name, operator, created_at) VALUES (${user}, 'other@example.com', 'Other', FALSE, 0);
    INSERT INTO members (org_id, user_id, role, joined_at) VALUES (${org}, ${user}, 'owner', 0);
    INSERT INTO api_keys (id, org_id, user_id, name, secret_hash, read_only, created_at)
      VALUES ('key-000000000001', ${org}, ${user}, 'bench', '${createHash("sha256").update(key).digest("hex")}', FALSE, 0);`);
  return key;
}
