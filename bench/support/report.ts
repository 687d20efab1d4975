// Samples, and what is said of them.

export interface Result {
  work: string;
  unit: string;
  samples: number[];
  /** With one, the target bounds the ratio to it. */
  peer?: { name: string; samples: number[] };
  target?: { most: number } | { least: number };
  /**
   * The figure that the target is about, if not the median.
   * With "slowest", each sample is the slowest of a round, and their median is compared with the peer's p95.
   */
  judgedBy?: "p95" | "slowest";
}

function spread(samples: number[]): { median: number; p95: number; count: number } {
  const sorted = samples.toSorted((a, b) => a - b);
  const at = (share: number) => sorted[Math.ceil(share * sorted.length) - 1] ?? NaN;
  return { median: at(0.5), p95: at(0.95), count: sorted.length };
}

export function summarize({ work, unit, samples, peer, target, judgedBy }: Result) {
  const [ours, figure] = [spread(samples), judgedBy ?? ("median" as const)];
  const theirs = peer && { name: peer.name, ...spread(peer.samples) };
  const own = ours[figure === "slowest" ? "median" : figure];
  const ratio = theirs && own / theirs[figure === "slowest" ? "p95" : figure];
  const judged = ratio ?? own;
  const met = target && ("most" in target ? judged <= target.most : judged >= target.least);
  return { work, unit, pols: ours, peer: theirs, figure, ratio, target, met };
}

const shown = (value: number) => String(value >= 1000 ? Math.round(value) : Number(value.toPrecision(3)));

export function table(rows: ReturnType<typeof summarize>[]): string {
  const lines = rows.map(({ work, unit, pols, peer, figure, ratio, target, met }) => {
    const figures = ({ median, p95, count }: typeof pols) =>
      `${shown(median)} ${unit}${count > 1 ? ` (${shown(p95)})` : ""}`.trim();
    const bound = target && ("most" in target ? `≤ ${target.most}` : `≥ ${target.least}`);
    return [
      work,
      figures(pols),
      peer ? `${peer.name}: ${figures(peer)}` : "",
      ratio === undefined
        ? ""
        : `${shown(ratio)}${{ median: "", p95: " at p95", slowest: ", slowest to p95" }[figure]}`,
      bound ? `${bound}, ${met ? "met" : "**missed**"}` : "",
    ];
  });
  const head = ["Work", "pols: median (p95)", "Against", "Ratio", "Target"];
  return [head, head.map(() => "---"), ...lines].map((cells) => `| ${cells.join(" | ")} |`).join("\n");
}
