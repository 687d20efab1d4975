type Measure = (round: number) => Promise<number | number[]>;

/**
 * Measures each side once in every round, after a round that does not count. The sides take turns
 * to go first, so that neither always finds what the other left behind.
 */
export async function byTurns<Name extends string>(
  rounds: number,
  sides: Record<Name, Measure>,
): Promise<Record<Name, number[]>> {
  const names = Object.keys(sides) as Name[];
  const samples = Object.fromEntries(names.map((name) => [name, [] as number[]])) as Record<Name, number[]>;
  for (let round = 0; round <= rounds; round++) {
    for (const name of round % 2 ? names.toReversed() : names) {
      const measured = await sides[name](round);
      if (round > 0) samples[name].push(...[measured].flat());
    }
  }
  return samples;
}

export const range = (count: number) => Array.from({ length: count }, (_, index) => index);

export async function repeat<T>(count: number, work: (index: number) => Promise<T>): Promise<T[]> {
  const results = [];
  for (let index = 0; index < count; index++) results.push(await work(index));
  return results;
}

export async function millis(work: () => Promise<unknown>): Promise<number> {
  const began = performance.now();
  await work();
  return performance.now() - began;
}
