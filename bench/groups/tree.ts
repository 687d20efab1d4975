// A tree of small files, copied by `pols cp -r` and by tar through `pols exec`.

import { cliOf, type Lab, NO_POOL } from "../support/lab.ts";
import type { Result } from "../support/report.ts";
import { bash, millisToExit } from "../support/shell.ts";
import { byTurns } from "../support/turns.ts";

const WAYS = {
  in: {
    cp: "pols cp -r tree bench:$TO",
    tar: `tar -c -C tree . | pols exec bench -- sh -c "mkdir $TO && tar -x -C $TO"`,
    check: `[[ $(pols exec bench -- find $TO -type f | wc -l) == 20000 ]]`,
  },
  out: {
    cp: "pols cp -r bench:cp-0 $TO",
    tar: "mkdir $TO; pols exec bench -- tar -c -C cp-0 . | tar -x -C $TO",
    check: "diff -r tree $TO",
  },
};

export async function tree(lab: Lab): Promise<Result[]> {
  const server = await lab.server(...NO_POOL);
  await server.pols(["new", "bench"]);
  const here = `cd ${lab.folder}`;
  await bash(
    `${here}; for n in $(seq 200); do mkdir -p tree/$n; head -c 100K /dev/urandom | split -b 1K - tree/$n/; done`,
  );
  const results: Result[] = [];
  for (const [direction, way] of Object.entries(WAYS)) {
    const copy = (program: "cp" | "tar") => async (round: number) => {
      const variables = { ...cliOf(server), TO: `${program}-${round}` };
      const took = await millisToExit(`${here}; ${way[program]}`, variables);
      await bash(`${here}; ${way.check}; pols exec bench -- sync -f .; sync`, variables);
      return took;
    };
    const { cp, tar } = await byTurns(5, { cp: copy("cp"), tar: copy("tar") });
    const peer = { name: "tar over `exec`", samples: tar };
    results.push({
      work: `\`pols cp -r\` of 20,000 small files, ${direction}`,
      unit: "ms",
      samples: cp,
      peer,
      target: { most: 1.5 },
    });
  }
  return results;
}
