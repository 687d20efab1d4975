// Waking a sandbox through its port, and what paused ones cost.

import { get } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { Sandbox } from "../../end2end/support/sandbox.ts";
import { startDocker } from "../support/docker.ts";
import { cpuMillisOf } from "../support/host.ts";
import { cliOf, type Lab, NO_POOL, processesOf } from "../support/lab.ts";
import type { Result } from "../support/report.ts";
import { bash, millisToHello } from "../support/shell.ts";
import { byTurns, millis } from "../support/turns.ts";

const APP = ["node", "-e", 'http.createServer((_, answer) => answer.end("hello")).listen(3000)'];
const DOCKER_PORT = 7691;
const SETTLE_MILLIS = 1200;
const [PAUSED, IDLE_MILLIS] = [200, 60_000];

function request(port: number, host: string): Promise<void> {
  return new Promise((resolve, reject) => {
    get({ host: "127.0.0.1", port, headers: { host }, agent: false }, (answer) => {
      if (answer.statusCode === 200) answer.resume().on("end", resolve);
      else reject(new Error(`the answer was ${answer.statusCode ?? 0}`));
    }).on("error", reject);
  });
}

/** Docker's port refuses or drops requests until the app listens. */
async function requestUntilAnswered(): Promise<void> {
  for (let tries = 0; tries < 5000; tries++) {
    if (
      await request(DOCKER_PORT, "localhost").then(
        () => true,
        () => false,
      )
    )
      return;
    await sleep(2);
  }
  throw new Error("the container's app never answered");
}

export async function wake(lab: Lab): Promise<Result[]> {
  const server = await lab.server(...NO_POOL);
  const variables = { ...cliOf(server), ...(await startDocker(lab, server)), SCRIPT: APP[2] };
  const sandbox = await Sandbox.create(server, "bench");
  await server.pols(["service", "add", "bench", "app", "--", ...APP]);
  const { host } = new URL(await sandbox.publish(3000, "--public", "--wake"));
  await bash(
    `docker run --detach --init --name bench --publish 127.0.0.1:${DOCKER_PORT}:3000 $IMAGE node -e "$SCRIPT"`,
    variables,
  );
  await requestUntilAnswered();

  const row = async (work: string, down: string, up: string, most: number): Promise<Result> => {
    const rest = (program: string) =>
      bash(`${program} ${down} bench`, variables).then(() => sleep(SETTLE_MILLIS));
    const { samples, docker } = await byTurns(15, {
      samples: () => rest("pols").then(() => millis(() => request(server.port, host))),
      docker: async () => {
        await rest("docker");
        const command = await millisToHello(`docker ${up} bench >/dev/null && echo hello`, variables);
        return command + (await millis(requestUntilAnswered));
      },
    });
    const peer = { name: `\`docker ${up}\` and a request`, samples: docker };
    return { work, unit: "ms", samples, peer, target: { most } };
  };
  return [
    await row("First HTTP answer from a paused sandbox", "pause", "unpause", 0.5),
    await row("The same from a stopped one", "stop", "start", 1),
  ];
}

export async function paused(lab: Lab): Promise<Result[]> {
  const server = await lab.server(...NO_POOL);
  const each = "pols new idle-{} --size small && pols pause idle-{}";
  await bash(`seq ${PAUSED} | xargs --max-procs 4 -I{} sh -c '${each}'`, cliOf(server));
  await sleep(10_000);
  const processes = Object.values(processesOf(server)).flat();
  const before = cpuMillisOf(processes);
  await sleep(IDLE_MILLIS);
  const percent = (100 * (cpuMillisOf(processes) - before)) / IDLE_MILLIS;
  const work = `CPU of ${PAUSED} paused sandboxes and their server`;
  return [{ work, unit: "% of a core", samples: [percent], target: { most: 1 } }];
}
