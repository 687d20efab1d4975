// What is lost or repeated when the server starts again and again under running commands.

import { once } from "node:events";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { apiOf } from "../support/api.ts";
import { type Lab, NO_POOL } from "../support/lab.ts";
import type { Result } from "../support/report.ts";

const RESTARTS = 100;
const COMMANDS = 20;

interface Event {
  operation: string;
  detail: string;
  exit_code: number | null;
}

export async function restarts(lab: Lab): Promise<Result[]> {
  const server = await lab.server(...NO_POOL);
  await server.pols(["new", "bench"]);
  const commands = Array.from({ length: COMMANDS }, async (_, number) => {
    const script = `n=0; until [ -e end ]; do echo $((n++)); read -t 0.05 <> <(:); done; echo $n >&2; exit ${number}`;
    const child = server.spawn("pols", "exec", "bench", "--", "bash", "-c", script);
    if (!child.stdout || !child.stderr) throw new Error("the command has no pipes");
    const [output, count] = await Promise.all([text(child.stdout), text(child.stderr), once(child, "exit")]);
    const expected = Array.from({ length: Number(count) }, (_, line) => `${line}\n`).join("");
    return output !== "" && output === expected && child.exitCode === number;
  });
  await server.pols([
    "exec",
    "bench",
    "--",
    "bash",
    "-c",
    `until (($(pgrep -fc 'n=[0];') >= ${COMMANDS})); do sleep 0.1; done`,
  ]);

  const [acknowledged, ended] = [[] as string[], new AbortController()];
  const writing = (async () => {
    for (let number = 0; !ended.signal.aborted; number++) {
      const path = `/tmp/made-${number}`;
      await apiOf(server)("POST", "/sandboxes/bench/files/directories", { path }).then(
        () => acknowledged.push(path),
        () => sleep(20),
      );
    }
  })();
  for (let round = 0; round < RESTARTS; round++) {
    await server.stop(round % 2 ? "SIGKILL" : "SIGTERM");
    await server.start(...NO_POOL);
    await sleep((round * 37) % 400);
  }
  ended.abort();
  await writing;
  await server.pols(["exec", "bench", "--", "touch", "end"]);
  const broken = (await Promise.all(commands)).filter((isWhole) => !isWhole).length;

  // An end that a resumed stream did not see is recorded by the next poll.
  await sleep(3000);
  const lines = (await server.pols(["events", "bench", "--export", "jsonl"])).trim().split("\n");
  const events = lines.map((line) => JSON.parse(line) as Event);
  const isNotOnce = (matches: (event: Event) => boolean) => events.filter(matches).length !== 1;
  const wrongExits = commands.filter((_, number) =>
    isNotOnce(
      (event) =>
        event.operation === "command.exit" && event.detail.includes("n=0;") && event.exit_code === number,
    ),
  );
  const wrongEvents = acknowledged.filter((path) => isNotOnce((event) => event.detail === path));
  const row = (work: string, count: number): Result => ({
    work,
    unit: "",
    samples: [count],
    target: { most: 0 },
  });
  return [
    row(`Of ${COMMANDS} commands across ${RESTARTS} restarts, those with a wrong byte or exit code`, broken),
    row("Those without exactly one true end on the timeline", wrongExits.length),
    row(`Of ${acknowledged.length} acknowledged writes, those without exactly one event`, wrongEvents.length),
  ];
}
