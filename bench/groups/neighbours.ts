// How long others wait while one org does something heavy.

import { setTimeout as sleep } from "node:timers/promises";
import { apiOf, NO_RATE_LIMIT, otherOrgKey } from "../support/api.ts";
import { type Lab, NO_POOL } from "../support/lab.ts";
import type { Result } from "../support/report.ts";
import { millis, repeat } from "../support/turns.ts";

const IDLE_ROUNDS = 200;
const range = (count: number) => Array.from({ length: count }, (_, index) => index);

export async function neighbours(lab: Lab): Promise<Result[]> {
  const server = await lab.server(...NO_POOL, ...NO_RATE_LIMIT);
  const [heavy, other] = [apiOf(server), apiOf(server, await otherOrgKey(server))];
  await other("POST", "/sandboxes?wait_seconds=60", { name: "quiet" });
  const files = range(8).map((number) => `file-${number}`);
  for (const name of files)
    await heavy("PUT", `/secrets/${name}`, { kind: "file", value: `${name}-`.repeat(9000) });
  await heavy("POST", "/sandboxes?wait_seconds=60", { name: "heavy", secrets: files });
  const exec = (...command: string[]) => heavy("POST", "/sandboxes/heavy/exec", { command });

  const probes = {
    "`/healthz`": async () => (await fetch(`${server.url}/healthz`)).text(),
    "another org's `exec`": () => other("POST", "/sandboxes/quiet/exec", { command: ["true"] }),
  };
  const results: Result[] = [];
  const measure = async (
    what: string,
    load: () => Promise<unknown>,
    judgedBy: "slowest" | "p95" = "slowest",
  ) => {
    const sides = [];
    for (const [name, probe] of Object.entries(probes)) {
      await repeat(20, probe);
      sides.push({
        name,
        probe,
        idle: await repeat(IDLE_ROUNDS, () => millis(probe)),
        samples: [] as number[],
      });
    }
    const ended = new AbortController();
    const probing = sides.map(async ({ probe, samples }) => {
      do samples.push(await millis(probe));
      while (await sleep(5, !ended.signal.aborted));
    });
    await load().finally(() => ended.abort());
    await Promise.all(probing);
    for (const { name, idle, samples } of sides) {
      const [work, peer] = [`${name} during ${what}`, { name: "idle", samples: idle }];
      results.push({
        work,
        unit: "ms",
        samples,
        peer,
        judgedBy,
        target: { most: judgedBy === "p95" ? 5 : 3 },
      });
    }
  };

  const rules = range(785).map((number) => `deny command x${number} y`);
  await server.sql(`UPDATE api_keys SET tool_rules = '${rules.join("\n")}' WHERE id <> 'key-000000000001'`);
  const script = `exit; ${"a b;".repeat(32_000)}`;
  await measure("two scripts of 130 KB against 785 rules", () =>
    Promise.all(range(2).map(() => exec("bash", "-c", script))),
  );
  await server.sql("UPDATE api_keys SET tool_rules = ''");

  await measure("the vault's largest requests", async () => {
    await heavy("POST", "/secrets", {
      values: Object.fromEntries(range(1990).map((number) => [`V${number}`, "value"])),
    });
    await heavy("POST", "/sandboxes", { secrets: range(20_000).map(() => "V1"), name: "-" }).catch(
      () => undefined,
    );
    await exec("true", ...range(1000).map((number) => `argument-${number}`));
  });

  await server.sql(`
    WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 1000000)
    INSERT INTO events (org_id, sandbox_id, at, kind, operation, actor, detail)
    SELECT org_id, id, created_at, 'command', 'command.run', 'Owner', 'make case-' || n FROM numbers, sandboxes WHERE name = 'heavy';
    PRAGMA wal_checkpoint(TRUNCATE);`);
  const search = (text: string) => heavy("GET", `/events?search=${text}`);
  const scanned = await repeat(3, () => millis(() => search("zq")));
  // Until the index has caught up, which shows in how long a search takes.
  for (let tries = 0; tries < 300 && (await millis(() => search("absent"))) > 30; tries++) await sleep(3000);
  const indexed = await repeat(20, () => millis(() => search("absent")));
  results.push({
    work: "A search without a hit in a million events",
    unit: "ms",
    samples: indexed,
    peer: { name: "too short for the index", samples: scanned },
  });
  await measure("four such searches, and four too short for the index", () =>
    Promise.all(range(4).flatMap((number) => [search(`absent-${number}`), search(`z${number}`)])),
  );

  const write = "for n in 1 2 3 4 5 6; do dd if=/dev/zero of=big bs=1M count=512 conv=fsync; done; rm big";
  await measure("a neighbour's `dd` with fsync", () => exec("bash", "-ec", write), "p95");
  return results;
}
