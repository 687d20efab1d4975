// A sandbox beside a container, and the work that both are given.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { startDocker } from "./docker.ts";
import { cliOf, type Lab, NO_POOL } from "./lab.ts";
import { bash, millisToHello, type Variables } from "./shell.ts";

/** Long enough for the last round's clean-up to end, and for the pool to refill. */
export const SETTLE_MILLIS = 1200;

export const WRITE_FILES = `
import os
for folder in range(100):
    os.makedirs(f"/home/user/files/{folder}", exist_ok=True)
    for file in range(200):
        with open(f"/home/user/files/{folder}/{file}", "wb") as out:
            out.write(os.urandom(2**30 // 20000))`;

/** Writes until its input ends, and prints the longest that a write took. */
const PROBE_PAUSE = `
import os, select, sys, time
file, longest = os.open("probe", os.O_WRONLY | os.O_CREAT), 0
print("ready", file=sys.stderr, flush=True)
while not select.select([sys.stdin], [], [], 0.002)[0]:
    began = time.perf_counter()
    os.pwrite(file, b"x", 0)
    longest = max(longest, time.perf_counter() - began)
print(longest * 1000)`;

export async function settled(command: string, variables: Variables): Promise<number> {
  await sleep(SETTLE_MILLIS);
  return millisToHello(command, variables);
}

/** A sandbox and a container, both named `bench`. `flags` are for the sandbox. */
export async function pair(lab: Lab, flags = ""): Promise<Variables> {
  const server = await lab.server(...NO_POOL);
  const variables = { ...cliOf(server), ...(await startDocker(lab, server)) };
  await bash(`pols new bench ${flags}; docker run --detach --name bench $IMAGE sleep infinity`, variables);
  await sleep(SETTLE_MILLIS);
  return variables;
}

/** In milliseconds, as a program in the sandbox that keeps writing feels it. */
export async function longestPauseDuring<T>(
  variables: Variables,
  work: () => Promise<T>,
): Promise<{ result: T; pause: number }> {
  const command = ["exec", "bench", "--", "python3", "-c", PROBE_PAUSE];
  const probe = spawn("pols", command, { env: { ...process.env, ...variables } });
  await once(probe.stderr, "data");
  const result = await work();
  probe.stdin.end();
  return { result, pause: parseFloat(await text(probe.stdout)) };
}
