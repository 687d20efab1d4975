// Runs groups of benchmarks, and prints their figures as a table and, if asked, as JSON.

import { writeFileSync } from "node:fs";
import { parseArgs } from "node:util";
import { agents } from "./groups/agents.ts";
import { capacity } from "./groups/capacity.ts";
import { changes, checkpoint, steps } from "./groups/checkpoints.ts";
import { commands } from "./groups/commands.ts";
import { busy, news, reading } from "./groups/console.ts";
import { crowd } from "./groups/crowd.ts";
import { copy, create, exec, fork } from "./groups/docker.ts";
import { idle, soak } from "./groups/footprint.ts";
import { limits } from "./groups/limits.ts";
import { link } from "./groups/link.ts";
import { labels, list, page } from "./groups/list.ts";
import { masking } from "./groups/masking.ts";
import { neighbours } from "./groups/neighbours.ts";
import { paused, wake } from "./groups/pausing.ts";
import { ports } from "./groups/ports.ts";
import { restarts } from "./groups/restarts.ts";
import { screenshot, vnc } from "./groups/desktop.ts";
import { terminal } from "./groups/terminal.ts";
import { tree } from "./groups/tree.ts";
import { video } from "./groups/video.ts";
import { describeHost } from "./support/host.ts";
import { Lab } from "./support/lab.ts";
import { type Result, summarize, table } from "./support/report.ts";

const USUAL = {
  create,
  exec,
  masking,
  fork,
  checkpoint,
  steps,
  changes,
  agents,
  link,
  ports,
  wake,
  vnc,
  video,
  terminal,
  screenshot,
  copy,
  tree,
  list,
  labels,
  page,
  busy,
  reading,
  news,
  idle,
  paused,
  crowd,
  neighbours,
  limits,
  restarts,
  capacity,
};
const GROUPS: Record<string, ((lab: Lab) => Promise<Result[]>) | undefined> = { ...USUAL, soak, commands };

const { values, positionals } = parseArgs({ options: { json: { type: "string" } }, allowPositionals: true });
const groups = (positionals.length > 0 ? positionals : Object.keys(USUAL)).map((name) => {
  const run = GROUPS[name];
  if (run) return { name, run };
  console.error(`There is no benchmark named ${name}. Choose from: ${Object.keys(GROUPS).join(", ")}.`);
  return process.exit(2);
});

const results: Result[] = [];
let lab = new Lab();
process.once("SIGINT", () => void lab.close().finally(() => process.exit(130)));
for (const { name, run } of groups) {
  console.error(`==> ${name} [${Math.round(process.uptime())} s]`);
  try {
    results.push(...(await run(lab)));
  } catch (failure) {
    console.error(`${name} failed:`, failure);
    process.exitCode = 1;
  }
  await lab.close();
  lab = new Lab();
}

const report = { host: describeHost(), rows: results.map(summarize) };
console.log(`${report.host}\n\n${table(report.rows)}`);
if (values.json) writeFileSync(values.json, `${JSON.stringify(report, null, 2)}\n`);
