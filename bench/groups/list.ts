// The list of sandboxes: how it grows with their number, and what it loads.

import { expect, type Response } from "@playwright/test";
import { visit } from "../../end2end/support/console.ts";
import { shiftOnHydration } from "../../end2end/support/layout.ts";
import type { Server } from "../../end2end/support/server.ts";
import { apiOf, NO_RATE_LIMIT } from "../support/api.ts";
import { sum } from "../support/host.ts";
import { cookieOf, type Lab, NO_POOL } from "../support/lab.ts";
import type { Result } from "../support/report.ts";
import { byTurns, millis } from "../support/turns.ts";

/** One runs. The others are records of stopped ones, each with its metered run and its event. */
async function serverWith(lab: Lab, sandboxes: number, ...flags: string[]): Promise<Server> {
  const server = await lab.server(...NO_POOL, ...flags);
  await server.pols(["new", "real"]);
  await server.sql(`
    WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < ${sandboxes - 1})
    INSERT INTO sandboxes (id, org_id, owner_id, name, cpus, memory_bytes, disk_bytes, runtime, image, egress, disk_made, status,
                           desired_state, ephemeral, no_root, created_at, status_changed_at)
    SELECT printf('sbx-%012d', n), org_id, owner_id, 'idle-' || n, cpus, memory_bytes, disk_bytes, runtime, image, egress, FALSE,
           'stopped', 'stopped', FALSE, FALSE, created_at, created_at FROM numbers, (SELECT * FROM sandboxes LIMIT 1);
    INSERT INTO runs SELECT id, org_id, 40000, created_at, created_at + 1000, FALSE, FALSE FROM sandboxes WHERE name <> 'real';
    INSERT INTO events (org_id, sandbox_id, at, kind, operation, actor, detail)
    SELECT org_id, id, created_at, 'lifecycle', 'sandbox.create', 'Owner', name FROM sandboxes WHERE name <> 'real';
    PRAGMA wal_checkpoint(TRUNCATE);`);
  return server;
}

export async function list(lab: Lab): Promise<Result[]> {
  const reader = async (sandboxes: number) => {
    const server = await serverWith(lab, sandboxes);
    const headers = { cookie: await cookieOf(await lab.page(server)) };
    const read = async () => (await fetch(`${server.url}/sandboxes`, { headers })).text();
    expect(await read()).toContain(`idle-${sandboxes - 1}<`);
    return () => millis(read);
  };
  const { few, many } = await byTurns(300, { few: await reader(100), many: await reader(10_000) });
  const peer = { name: "with 100", samples: few };
  return [
    { work: "List page with 10,000 sandboxes", unit: "ms", samples: many, peer, target: { most: 1.5 } },
  ];
}

/** Ten records have the job that is asked for, and all have the group. */
export async function labels(lab: Lab): Promise<Result[]> {
  const reader = async (sandboxes: number) => {
    const server = await serverWith(lab, sandboxes, ...NO_RATE_LIMIT);
    await server.sql(`
      INSERT INTO sandbox_labels (serial, key, value, org_id)
      SELECT serial, 'job', serial % ${sandboxes / 10}, org_id FROM sandboxes
      UNION ALL SELECT serial, 'group', 'all', org_id FROM sandboxes;
      PRAGMA wal_checkpoint(TRUNCATE);`);
    const read = () => apiOf(server)<{ items: unknown[] }>("GET", "/sandboxes?label=group=all,job=7");
    expect((await read()).items).toHaveLength(10);
    return () => millis(read);
  };
  const { few, many } = await byTurns(300, { few: await reader(1000), many: await reader(100_000) });
  const peer = { name: "over 1,000", samples: few };
  return [
    { work: "A label query over 100,000 records", unit: "ms", samples: many, peer, target: { most: 1.5 } },
  ];
}

export async function page(lab: Lab): Promise<Result[]> {
  const server = await serverWith(lab, 100);
  const member = await lab.page(server);
  const shift = await shiftOnHydration(member, `${server.url}/sandboxes`);

  const browser = await lab.browser();
  const fresh = await browser.newPage({ storageState: await member.context().storageState() });
  const responses: Response[] = [];
  fresh.on("response", (response) => responses.push(response));
  await visit(fresh, `${server.url}/sandboxes`);
  await fresh.waitForTimeout(2000);
  const code = responses.filter((response) => /\.(wasm|js|css)$/.test(response.url()));
  for (const headers of code.map((response) => response.headers())) {
    expect(headers["content-encoding"]).toBe("br");
    expect(headers["cache-control"]).toContain("immutable");
  }
  const kilobytes = sum(code.map((response) => Number(response.headers()["content-length"]))) / 1000;
  return [
    {
      work: "The list page's WASM, JavaScript and CSS",
      unit: "KB",
      samples: [kilobytes],
      target: { most: 450 },
    },
    { work: "Its layout shift on hydration", unit: "", samples: [shift], target: { most: 0 } },
  ];
}
