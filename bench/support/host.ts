// What the kernel says of the host and its processes.

import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { cpus, release, totalmem } from "node:os";

export function describeHost(): string {
  const cores = cpus();
  const memory = `${Math.round(totalmem() / 2 ** 30)} GiB`;
  return `${cores.length} cores of ${cores[0]?.model ?? "an unknown CPU"}, ${memory}, Linux ${release()}`;
}

/** Empty once the process has gone. */
function processFile(pid: number | string, name: string): string {
  try {
    return readFileSync(`/proc/${pid}/${name}`, "utf8");
  } catch {
    return "";
  }
}

const megabytesIn = (table: string, field: string) =>
  (Number(new RegExp(`^${field}:\\s+(\\d+)`, "m").exec(table)?.[1] ?? 0) * 1024) / 1e6;

export const sum = (values: number[]) => values.reduce((total, value) => total + value, 0);

export const availableMegabytes = () => megabytesIn(readFileSync("/proc/meminfo", "utf8"), "MemAvailable");

/** With PSS, a page that several processes share is divided among them. */
export const megabytesOf = (pids: number[], field: "Pss" | "Anonymous" = "Pss") =>
  sum(pids.map((pid) => megabytesIn(processFile(pid, "smaps_rollup"), field)));

/** How far the processes' resident memory rose above what it was before. */
export async function peakMegabytesDuring(pids: number[], work: () => Promise<unknown>): Promise<number> {
  const RESET_PEAK = "5";
  const read = (field: string) => sum(pids.map((pid) => megabytesIn(processFile(pid, "status"), field)));
  for (const pid of pids) writeFileSync(`/proc/${pid}/clear_refs`, RESET_PEAK);
  const before = read("VmRSS");
  await work();
  return read("VmHWM") - before;
}

export function cpuMillisOf(pids: number[]): number {
  const MILLIS_PER_TICK = 10;
  const ticks = (pid: number) => processFile(pid, "stat").split(") ")[1]?.split(" ").slice(11, 13) ?? [];
  return sum(pids.flatMap(ticks).map(Number)) * MILLIS_PER_TICK;
}

/** Empty once the process has gone. */
function processFolder(pid: number, name: string): string[] {
  try {
    return readdirSync(`/proc/${pid}/${name}`);
  } catch {
    return [];
  }
}

export const openFilesOf = (pids: number[]) => sum(pids.map((pid) => processFolder(pid, "fd").length));

export function childrenOf(pid: number): number[] {
  const lists = processFolder(pid, "task").map((task) => processFile(pid, `task/${task}/children`));
  return lists.join(" ").split(" ").filter(Boolean).map(Number);
}

export const commandOf = (pid: number) => processFile(pid, "cmdline").replaceAll("\0", " ").trim();

export const treeOf = (pid: number): number[] => [pid, ...childrenOf(pid).flatMap(treeOf)];
