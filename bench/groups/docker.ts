// Creating, running, forking and copying, against Docker.

import { setTimeout as sleep } from "node:timers/promises";
import { startDocker } from "../support/docker.ts";
import { cliOf, type Lab, NO_POOL } from "../support/lab.ts";
import { longestPauseDuring, pair, SETTLE_MILLIS, settled, WRITE_FILES } from "../support/pair.ts";
import type { Result } from "../support/report.ts";
import { bash, millisToExit, millisToHello } from "../support/shell.ts";
import { byTurns } from "../support/turns.ts";

export async function create(lab: Lab): Promise<Result[]> {
  const [withoutPool, withPool] = [await lab.server(...NO_POOL), await lab.server()];
  const engine = await startDocker(lab, withPool);
  const { cold, warm, docker } = await byTurns(15, {
    cold: () => settled("pols run -- echo hello", cliOf(withoutPool)),
    warm: () => settled("pols run -- echo hello", cliOf(withPool)),
    docker: () => settled("docker run --rm $IMAGE echo hello", engine),
  });
  const peer = { name: "`docker run`", samples: docker };
  return [
    { work: "Create to first output, cold", unit: "ms", samples: cold, peer, target: { most: 0.7 } },
    { work: "The same from the warm pool", unit: "ms", samples: warm, peer, target: { most: 0.1 } },
  ];
}

export async function exec(lab: Lab): Promise<Result[]> {
  const variables = await pair(lab);
  const { samples, docker } = await byTurns(60, {
    samples: () => millisToExit("pols exec bench -- true", variables),
    docker: () => millisToExit("docker exec bench true", variables),
  });
  const peer = { name: "`docker exec`", samples: docker };
  return [{ work: "`pols exec SB -- true`", unit: "ms", samples, peer, target: { most: 0.2 } }];
}

export async function fork(lab: Lab): Promise<Result[]> {
  const variables = { ...(await pair(lab)), WRITE_FILES };
  const pauses: number[] = [];
  const forkOnce = async () => {
    const command = "pols fork bench copy &>/dev/null && pols exec copy -- echo hello";
    const { result: took, pause } = await longestPauseDuring(variables, () =>
      millisToHello(command, variables),
    );
    pauses.push(pause);
    await bash("pols rm copy --yes", variables);
    return took;
  };
  await bash('docker exec bench python3 -c "$WRITE_FILES"; sync', variables);
  const { unwritten, docker } = await byTurns(3, {
    unwritten: async () => {
      await bash('pols exec bench -- sh -c "rm -rf files; sync -f ."; sync', variables);
      await bash('pols exec bench -- python3 -c "$WRITE_FILES"', variables);
      return forkOnce();
    },
    docker: async () => {
      const command = "docker commit bench copy >/dev/null && docker run --rm copy echo hello";
      const took = await settled(command, variables);
      await bash("docker image rm copy; sync", variables);
      return took;
    },
  });
  const { samples, cold } = await byTurns(9, {
    samples: () => sleep(SETTLE_MILLIS).then(forkOnce),
    cold: async () => {
      const took = await settled("pols new fresh &>/dev/null && pols exec fresh -- echo hello", variables);
      await bash("pols rm fresh --yes", variables);
      return took;
    },
  });
  const work = "Fork with 1 GiB in 20,000 files, to first output";
  const peer = { name: "`docker commit`, `run`", samples: docker };
  return [
    { work, unit: "ms", samples, peer, target: { most: 0.1 } },
    {
      work: "The same",
      unit: "ms",
      samples,
      peer: { name: "a cold create", samples: cold },
      target: { most: 1.3 },
    },
    {
      work: "The same, the moment the files are written",
      unit: "ms",
      samples: unwritten,
      peer,
      target: { most: 0.1 },
    },
    {
      work: "The source's longest pause in a fork",
      unit: "ms",
      samples: pauses,
      target: { most: 100 },
      judgedBy: "p95",
    },
  ];
}

export async function copy(lab: Lab): Promise<Result[]> {
  const variables = { ...(await pair(lab)), HERE: lab.folder };
  await bash("head --bytes 1G /dev/urandom >$HERE/sent", variables);
  const inAndOut = (program: string) => async () => {
    await bash(
      `pols exec bench -- rm -f /tmp/big; docker exec bench rm -f /tmp/big; rm -f $HERE/back
                pols exec bench -- sync -f /tmp; sync`,
      variables,
    );
    const both = `${program} cp $HERE/sent bench:/tmp/big && ${program} cp bench:/tmp/big $HERE/back`;
    const took = await millisToExit(both, variables);
    await bash("cmp $HERE/sent $HERE/back", variables);
    return took;
  };
  const { samples, docker } = await byTurns(5, { samples: inAndOut("pols"), docker: inAndOut("docker") });
  const peer = { name: "`docker cp`", samples: docker };
  return [{ work: "A file of 1 GiB in and out", unit: "ms", samples, peer, target: { most: 1 } }];
}
