// Taking checkpoints, comparing them and going back to one.

import { setTimeout as sleep } from "node:timers/promises";
import type { Server } from "../../end2end/support/server.ts";
import { apiOf } from "../support/api.ts";
import { cliOf, type Lab, NO_POOL } from "../support/lab.ts";
import { longestPauseDuring, pair, SETTLE_MILLIS, settled, WRITE_FILES } from "../support/pair.ts";
import type { Result } from "../support/report.ts";
import { bash, millisToExit } from "../support/shell.ts";
import { byTurns, millis, repeat } from "../support/turns.ts";

const STEPS = 200;

/** Each write to a block that a checkpoint shares splits the disk's file into more pieces. */
const SCATTER = `
import os, random
for _ in range(25000):
    file = os.open(f"files/{random.randrange(100)}/{random.randrange(200)}", os.O_WRONLY)
    os.pwrite(file, os.urandom(4096), 4096 * random.randrange(13))
    os.close(file)
os.sync()`;

const SMALL_FILES = `
import os
for number in range(30000):
    os.makedirs(f"/home/user/files/{number // 100}", exist_ok=True)
    with open(f"/home/user/files/{number // 100}/{number}", "w") as out:
        out.write(f"{number}\\n" * 50)`;

export async function checkpoint(lab: Lab): Promise<Result[]> {
  const variables = { ...(await pair(lab, "--no-auto-checkpoints")), WRITE_FILES, SCATTER };
  await bash('docker exec bench python3 -c "$WRITE_FILES"', variables);
  await bash('pols exec bench -- python3 -c "$WRITE_FILES"; pols exec bench -- sync; sync', variables);
  const takeSome = async (count: number) => {
    const taken = await repeat(count, async () => {
      await sleep(SETTLE_MILLIS);
      return longestPauseDuring(variables, () => millisToExit("pols checkpoint new bench", variables));
    });
    return { times: taken.map(({ result }) => result), pauses: taken.map(({ pause }) => pause) };
  };
  const whole = await takeSome(20);
  const commits = await repeat(3, async () => {
    const took = await millisToExit("docker commit bench copy", variables);
    await bash("docker image rm copy; sync", variables);
    return took;
  });
  const { samples, cold } = await byTurns(9, {
    samples: async (round) => {
      await bash(
        `pols checkpoint new bench round-${round}; pols exec bench -- rm -r files/${round}`,
        variables,
      );
      return settled(
        `pols restore bench round-${round} &>/dev/null && pols exec bench -- echo hello`,
        variables,
      );
    },
    cold: async () => {
      const took = await settled("pols new fresh &>/dev/null && pols exec fresh -- echo hello", variables);
      await bash("pols rm fresh --yes", variables);
      return took;
    },
  });
  await bash('pols exec bench -- python3 -c "$SCATTER"', variables);
  const scattered = await takeSome(20);

  const peer = { name: "`docker commit`", samples: commits };
  const pause = { unit: "ms", target: { most: 100 }, judgedBy: "p95" } as const;
  return [
    {
      work: "A checkpoint with 1 GiB in 20,000 files",
      unit: "ms",
      samples: whole.times,
      peer,
      target: { most: 0.02 },
    },
    { work: "The guest's longest pause in one", samples: whole.pauses, ...pause },
    { work: "A checkpoint after 25,000 random writes", unit: "ms", samples: scattered.times, peer },
    { work: "The guest's longest pause in one of those", samples: scattered.pauses, ...pause },
    {
      work: "Restore with 1 GiB, to first output",
      unit: "ms",
      samples,
      peer: { name: "a cold create", samples: cold },
      target: { most: 1.5 },
    },
  ];
}

/** The pool may be mounted nowhere, and is then seen only through the server's descriptor. */
async function poolMegabytes(server: Server): Promise<number> {
  const script = `pool=$(dirname $(ls -d /proc/${server.pid ?? 0}/fd/*/blank-* $DATA/runtime/pool/blank-* | head -1))
                  sync -f $pool; stat --file-system --format '%b %f %S' $pool/`;
  const [all = 0, free = 0, size = 0] = (await bash(script, { DATA: server.dataDir })).split(" ").map(Number);
  return ((all - free) * size) / 1e6;
}

export async function steps(lab: Lab): Promise<Result[]> {
  const server = await lab.server(...NO_POOL);
  const api = apiOf(server);
  await bash("pols new with; pols new without --no-auto-checkpoints", cliOf(server));
  await sleep(10_000);
  const before = await poolMegabytes(server);
  const stepIn = (name: string) => async (round: number) => {
    await sleep(500);
    const command = ["sh", "-c", `echo ${round} >> file-${round % 10}`];
    return millis(() => api("POST", `/sandboxes/${name}/exec`, { command }));
  };
  const calls = await byTurns(STEPS, { with: stepIn("with"), without: stepIn("without") });
  await sleep(SETTLE_MILLIS);
  const { items } = await api<{ items: { steps: number }[] }>("GET", "/sandboxes/with/checkpoints");
  if (items.filter(({ steps }) => steps === 1).length <= STEPS)
    throw new Error("some steps got no checkpoint");
  const peer = { name: "without checkpoints", samples: calls.without };
  const pool = [(await poolMegabytes(server)) - before];
  return [
    {
      work: `A call of ${STEPS} steps that each get a checkpoint`,
      unit: "ms",
      samples: calls.with,
      peer,
      target: { most: 1.1 },
    },
    { work: "The pool that they take", unit: "MB", samples: pool, target: { most: 100 } },
  ];
}

export async function changes(lab: Lab): Promise<Result[]> {
  const variables = { ...(await pair(lab)), SMALL_FILES };
  await bash(
    `docker exec bench python3 -c "$SMALL_FILES"; pols exec bench -- python3 -c "$SMALL_FILES"
     pols checkpoint new bench base; sync`,
    variables,
  );
  // Each round edits anew, so that no answer is one that was kept.
  const compare = (exec: string, diff: string) => async () => {
    await bash(
      `${exec} sh -c 'for n in $(seq 0 30 299); do date >> /home/user/files/$n/$((n * 100)); done'`,
      variables,
    );
    await sleep(SETTLE_MILLIS);
    return millisToExit(diff, variables);
  };
  const { samples, docker } = await byTurns(15, {
    samples: compare("pols exec bench --", "test $(pols diff bench --from base | grep -c ^modified) = 10"),
    docker: compare("docker exec bench", "docker diff bench | grep -c ."),
  });
  const peer = { name: "`docker diff`", samples: docker };
  return [{ work: "Changes of 10 files among 30,000", unit: "ms", samples, peer, target: { most: 1 } }];
}
