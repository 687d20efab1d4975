// Whether work that is close to a stated limit costs more than the same work in ten parts.

import { NO_RATE_LIMIT } from "../support/api.ts";
import { peakMegabytesDuring, sum } from "../support/host.ts";
import { type Lab, NO_POOL, processesOf } from "../support/lab.ts";
import { fixtureOf } from "../support/limit-cases/case.ts";
import { clientCases } from "../support/limit-cases/clients.ts";
import { commandCases } from "../support/limit-cases/commands.ts";
import { clipboardCase, desktopCases } from "../support/limit-cases/desktop.ts";
import { networkCases, startProxy } from "../support/limit-cases/network.ts";
import { storageCases } from "../support/limit-cases/storage.ts";
import { vaultCases } from "../support/limit-cases/vault.ts";
import type { Result } from "../support/report.ts";
import { byTurns, millis, repeat } from "../support/turns.ts";

const ROUNDS = 5;
const MOST_PARTS = 10;
/** The allocator takes and gives back memory in steps of up to this size, so less cannot be told apart. */
const LEAST_MEGABYTES = 2;

export async function limits(lab: Lab): Promise<Result[]> {
  const flags = [...NO_POOL, ...NO_RATE_LIMIT, await startProxy(lab)];
  const server = await lab.server(...flags);
  const fixture = await fixtureOf(server);
  const cases = [
    await clipboardCase(fixture),
    ...commandCases(fixture),
    ...storageCases(fixture, lab.folder),
    ...vaultCases(fixture),
    ...networkCases(fixture),
    ...(await clientCases(fixture)),
    ...desktopCases(fixture),
  ];
  const results: Result[] = [];
  for (const { name, size, before, work, after } of cases) {
    // A new process holds no free memory from the case before, which would hide what a part takes.
    await server.stop();
    await server.start(...flags);
    await server.pols(["exec", "bench", "--", "true"]);
    const count = Math.min(MOST_PARTS, size);
    const { own } = processesOf(server);
    const growth = { whole: [] as number[], part: [] as number[] };
    const once = async (side: keyof typeof growth, amount: number) => {
      await before?.(amount);
      let time = 0;
      growth[side].push(
        await peakMegabytesDuring(own, async () => (time = await millis(() => work(amount)))),
      );
      await after?.();
      return time;
    };
    // The parts go first, or they would only reuse the memory that the whole took.
    const { whole, parts } = await byTurns(ROUNDS, {
      parts: async () => sum(await repeat(count, () => once("part", Math.floor(size / count)))),
      whole: () => once("whole", size),
    });
    // The first round counts here, since later ones may reuse what it took.
    const [ofWhole, ofPart] = [growth.whole, growth.part].map((peaks) => Math.max(LEAST_MEGABYTES, ...peaks));
    results.push(
      {
        work: name,
        unit: "ms",
        samples: whole,
        peer: { name: `in ${count} parts`, samples: parts },
        target: { most: 1.5 },
      },
      {
        work: "The server's memory for it",
        unit: "MB",
        samples: [ofWhole ?? NaN],
        peer: { name: "for one part", samples: [ofPart ?? NaN] },
        target: { most: count },
      },
    );
  }
  return results;
}
