// How long others wait while one org does something heavy.

import { setTimeout as sleep } from "node:timers/promises";
import { apiOf, NO_RATE_LIMIT, otherOrgKey } from "../support/api.ts";
import { type Lab, NO_POOL } from "../support/lab.ts";
import { Probes } from "../support/probes.ts";
import type { Result } from "../support/report.ts";
import { millis, range, repeat } from "../support/turns.ts";

const IDLE_MILLIS = 4000;
const ROUNDS = 9;
const REST_MILLIS = 300;

export async function neighbours(lab: Lab): Promise<Result[]> {
  const server = await lab.server(...NO_POOL, ...NO_RATE_LIMIT);
  const [heavy, otherKey] = [apiOf(server), await otherOrgKey(server)];
  await apiOf(server, otherKey)("POST", "/sandboxes?wait_seconds=60", { name: "quiet" });
  const files = range(8).map((number) => `file-${number}`);
  for (const name of files)
    await heavy("PUT", `/secrets/${name}`, { kind: "file", value: `${name}-`.repeat(9000) });
  await heavy("POST", "/sandboxes?wait_seconds=60", { name: "heavy", secrets: files });
  const exec = (...command: string[]) => heavy("POST", "/sandboxes/heavy/exec", { command });

  const names = ["`/healthz`", "another org's `exec`"];
  const probes = new Probes([
    { url: `${server.url}/healthz` },
    {
      url: `${server.url}/api/v1/sandboxes/quiet/exec`,
      init: {
        method: "POST",
        headers: { authorization: `Bearer ${otherKey}` },
        body: '{"command": ["true"]}',
      },
    },
  ]);
  lab.defer(() => probes.close());
  await sleep(IDLE_MILLIS);
  const results: Result[] = [];
  const addRows = (
    what: string,
    loaded: number[][],
    idle: number[][],
    judged: Pick<Result, "judgedBy" | "target">,
  ) =>
    names.forEach((name, index) =>
      results.push({
        work: `${name} during ${what}`,
        unit: "ms",
        samples: loaded[index] ?? [],
        peer: { name: "idle", samples: idle[index] ?? [] },
        ...judged,
      }),
    );
  /** For a brief load, of which each round gives one sample: the slowest request. */
  const measureSlowest = async (
    what: string,
    load: () => Promise<unknown>,
    reset?: () => Promise<unknown>,
  ) => {
    const idle = await probes.during(() => sleep(IDLE_MILLIS));
    const rounds = await repeat(ROUNDS, async () => {
      const samples = await probes.during(load);
      await reset?.();
      await sleep(REST_MILLIS);
      return samples;
    });
    const slowest = names.map((_, index) => rounds.map((round) => Math.max(...(round[index] ?? []))));
    addRows(what, slowest, idle, { judgedBy: "slowest", target: { most: 3 } });
  };
  const measureP95 = async (what: string, load: () => Promise<unknown>) => {
    const idle = await probes.during(() => sleep(IDLE_MILLIS));
    addRows(what, await probes.during(load), idle, { judgedBy: "p95", target: { most: 5 } });
  };

  const rules = range(785).map((number) => `deny command x${number} y`);
  await server.sql(`UPDATE api_keys SET tool_rules = '${rules.join("\n")}' WHERE id <> 'key-000000000001'`);
  const script = `exit; ${"a b;".repeat(32_000)}`;

  await measureSlowest("two scripts of 130 KB against 785 rules", () =>
    Promise.all(range(2).map(() => exec("bash", "-c", script))),
  );
  await server.sql("UPDATE api_keys SET tool_rules = ''");

  await measureSlowest(
    "the vault's largest requests",
    async () => {
      await heavy("POST", "/secrets", {
        values: Object.fromEntries(range(1990).map((number) => [`V${number}`, "value"])),
      });
      await heavy("POST", "/sandboxes", { secrets: range(20_000).map(() => "V1"), name: "-" }).catch(
        () => undefined,
      );
      await exec("true", ...range(1000).map((number) => `argument-${number}`));
    },
    () => server.sql("DELETE FROM vault_entries WHERE name LIKE 'V%'"),
  );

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
  await measureSlowest("four such searches", () =>
    Promise.all(range(4).map((number) => search(`absent-${number}`))),
  );
  await measureP95("four searches too short for the index", () =>
    Promise.all(range(4).map((number) => search(`z${number}`))),
  );

  const write = "for n in 1 2 3 4 5 6; do dd if=/dev/zero of=big bs=1M count=512 conv=fsync; done; rm big";
  await measureP95("a neighbour's `dd` with fsync", () => exec("bash", "-ec", write));
  return results;
}
