// What it costs a command that the timeline masks credentials.

import { randomBytes } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { cliOf, type Lab, NO_POOL } from "../support/lab.ts";
import type { Result } from "../support/report.ts";
import { millisToExit } from "../support/shell.ts";
import { byTurns } from "../support/turns.ts";

const VALUES = 50;
const COMMANDS = { "`true`": "true", "`seq 5000`": "seq 5000" };

export async function masking(lab: Lab): Promise<Result[]> {
  const server = await lab.server(...NO_POOL);
  // Both sandboxes have as many variables of the same length, so that only the masking differs.
  const values = {
    masked: (index: number) => `API_TOKEN_${index}=${randomBytes(20).toString("hex")}`,
    plain: (index: number) => `THE_COLOR_${index}=${"blue".repeat(10)}`,
  };
  for (const [name, line] of Object.entries(values)) {
    const file = join(lab.folder, `${name}.env`);
    writeFileSync(file, Array.from({ length: VALUES }, (_, index) => line(index)).join("\n"));
    await server.pols(["new", name, "--env-file", file]);
  }
  const results: Result[] = [];
  for (const [shown, command] of Object.entries(COMMANDS)) {
    const run = (name: string) => () => millisToExit(`pols exec ${name} -- ${command}`, cliOf(server));
    const { masked, plain } = await byTurns(300, { masked: run("masked"), plain: run("plain") });
    results.push({
      work: `\`exec\` of ${shown} with ${VALUES} values to mask`,
      unit: "ms",
      samples: masked,
      peer: { name: "with none", samples: plain },
      target: { most: 1.05 },
    });
  }
  return results;
}
