// Whether work that is close to a stated limit costs more than the same work in ten parts.

import { apiOf, NO_RATE_LIMIT } from "../support/api.ts";
import { peakMegabytesDuring, sum } from "../support/host.ts";
import { type Lab, NO_POOL, processesOf } from "../support/lab.ts";
import { prepareLimits } from "../support/limit-cases.ts";
import type { Result } from "../support/report.ts";
import { byTurns, millis, repeat } from "../support/turns.ts";

const ROUNDS = 5;
const PARTS = 10;
/** The allocator takes and gives back memory in steps of up to this size, so less cannot be told apart. */
const LEAST_MEGABYTES = 2;

export async function limits(lab: Lab): Promise<Result[]> {
  const server = await lab.server(...NO_POOL, ...NO_RATE_LIMIT);
  const results: Result[] = [];
  for (const { name, size, before, work, after } of await prepareLimits(server, apiOf(server))) {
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
    const { whole, parts } = await byTurns(ROUNDS, {
      whole: () => once("whole", size),
      parts: async () => sum(await repeat(PARTS, () => once("part", Math.floor(size / PARTS)))),
    });
    // The first round counts here, since later ones may reuse what it took.
    const [ofWhole, ofPart] = [growth.whole, growth.part].map((peaks) => Math.max(LEAST_MEGABYTES, ...peaks));
    results.push(
      {
        work: name,
        unit: "ms",
        samples: whole,
        peer: { name: "in ten parts", samples: parts },
        target: { most: 1.5 },
      },
      {
        work: "The server's memory for it",
        unit: "MB",
        samples: [ofWhole ?? NaN],
        peer: { name: "for one part", samples: [ofPart ?? NaN] },
        target: { most: PARTS },
      },
    );
  }
  return results;
}
