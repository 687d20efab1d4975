// Whether the server's memory stays flat over very many commands.

import { apiOf, NO_RATE_LIMIT } from "../support/api.ts";
import { megabytesOf } from "../support/host.ts";
import { type Lab, NO_POOL, processesOf } from "../support/lab.ts";
import type { Result } from "../support/report.ts";
import { repeat } from "../support/turns.ts";

const AT_ONCE = 10;

export async function commands(lab: Lab): Promise<Result[]> {
  const server = await lab.server(...NO_POOL, ...NO_RATE_LIMIT);
  await server.pols(["new", "bench"]);
  const exec = () => apiOf(server)("POST", "/sandboxes/bench/exec", { command: ["seq", "1250"] });
  const heaps = await repeat(100, async (thousand) => {
    await Promise.all(Array.from({ length: AT_ONCE }, () => repeat(1000 / AT_ONCE, exec)));
    const heap = megabytesOf(processesOf(server).own, "Anonymous");
    if (thousand % 10 === 9) console.error(`${thousand + 1},000 commands: ${heap.toFixed(1)} MB`);
    return heap;
  });
  return [
    {
      work: "The server's heap in the last 10,000 of 100,000 commands that print 5 KB",
      unit: "MB",
      samples: heaps.slice(90),
      peer: { name: "in the second 10,000", samples: heaps.slice(10, 20) },
      target: { most: 1.1 },
    },
  ];
}
