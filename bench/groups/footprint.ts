// What pols costs while nothing happens, and whether that grows with use.

import { setTimeout as sleep } from "node:timers/promises";
import { startDesktop } from "../support/desktop.ts";
import { availableMegabytes, cpuMillisOf, megabytesOf } from "../support/host.ts";
import { cliOf, cookieOf, type Lab, processesOf } from "../support/lab.ts";
import type { Result } from "../support/report.ts";
import { bash } from "../support/shell.ts";
import { repeat } from "../support/turns.ts";
import { Viewer } from "../support/viewer.ts";
import { openWebSocket } from "../support/wire.ts";

const IDLE_MILLIS = 20_000;
const SANDBOXES = 100;
const SOAK_MINUTES = 20;

export async function idle(lab: Lab): Promise<Result[]> {
  const server = await lab.server();
  await sleep(5000);
  const { own, sandboxes: spares } = processesOf(server);
  const cpuBefore = cpuMillisOf(own);
  await sleep(IDLE_MILLIS);
  const cpuPercent = (100 * (cpuMillisOf(own) - cpuBefore)) / IDLE_MILLIS;
  const [serverMegabytes, poolMegabytes] = [megabytesOf(own), megabytesOf(spares)];

  const availableBefore = availableMegabytes();
  await bash(`seq ${SANDBOXES} | xargs --max-procs 4 -I{} pols new idle-{}`, cliOf(server));
  await sleep(10_000);
  const grown = megabytesOf(Object.values(processesOf(server)).flat()) - serverMegabytes - poolMegabytes;
  const taken = availableBefore - availableMegabytes();
  const states = await repeat(SANDBOXES, (index) =>
    bash(`pols exec idle-${index + 1} -- sudo systemctl is-system-running || true`, cliOf(server)),
  );
  const healthy = states.filter((state) => state === "running").length;
  for (const [index, state] of states.entries()) {
    const explain = `pols exec idle-${index + 1} --root -- sh -c 'systemctl --failed; journalctl -b -p warning -n 20' 2>&1`;
    if (state !== "running")
      console.error(`One is "${state}":`, await bash(`${explain} || true`, cliOf(server)));
  }
  return [
    { work: "An idle server's memory", unit: "MB", samples: [serverMegabytes], target: { most: 60 } },
    { work: "Its CPU", unit: "% of a core", samples: [cpuPercent], target: { most: 1 } },
    { work: "Its warm pool's memory", unit: "MB", samples: [poolMegabytes] },
    {
      work: `Healthy of ${SANDBOXES} idle sandboxes`,
      unit: "",
      samples: [healthy],
      target: { least: SANDBOXES },
    },
    {
      work: "The memory of each one's processes",
      unit: "MB",
      samples: [grown / SANDBOXES],
      target: { most: 25 },
    },
    {
      work: "The fall in the host's available memory for each",
      unit: "MB",
      samples: [taken / SANDBOXES],
      target: { most: 25 },
    },
  ];
}

export async function soak(lab: Lab): Promise<Result[]> {
  const { sandbox } = await startDesktop(lab, "while sleep 0.2; do date; done");
  const { server } = sandbox;
  const [cookie, link] = [await cookieOf(await lab.page(server)), await sandbox.share("--view-only")];
  const work = `
    pols run -- true; pols fork bench copy; pols rm copy --yes
    for _ in $(seq 10); do pols exec bench -- seq 10000 >/dev/null; done
    pols computer screenshot bench $HERE/screen.png; pols cp $HERE/screen.png bench:; pols cp bench:screen.png $HERE`;
  const samples: { minute: number; megabytes: number }[] = [];
  const began = performance.now();
  for (let minute = 0; minute < SOAK_MINUTES; minute = (performance.now() - began) / 60_000) {
    const tab = await openWebSocket(new URL("/ws/live", server.url), () => undefined, cookie);
    const viewer = await Viewer.connect(link.websockify_url);
    await Promise.all([viewer.follow(), bash(work, { ...cliOf(server), HERE: lab.folder })]);
    for (const url of [`${server.url}/sandboxes`, sandbox.page(), sandbox.page("history")]) {
      const response = await fetch(url, { headers: { cookie }, redirect: "error" });
      if (!response.ok) throw new Error(`${url} answered ${response.status}`);
      await response.text();
    }
    for (const connection of [tab, viewer]) connection.close();
    await sleep(1000);
    samples.push({ minute, megabytes: megabytesOf(processesOf(server).own, "Anonymous") });
  }
  const quarter = (number: number) =>
    samples
      .filter(({ minute }) => Math.floor((4 * minute) / SOAK_MINUTES) === number - 1)
      .map(({ megabytes }) => megabytes);
  // The first quarter fills caches. The target leaves room for the allocator's noise.
  const peer = { name: "minutes 5 to 10", samples: quarter(2) };
  const title = `The server's heap in minutes 15 to 20 of ${samples.length} rounds of mixed work`;
  return [{ work: title, unit: "MB", samples: quarter(4), peer, target: { most: 1.05 } }];
}
