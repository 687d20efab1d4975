// What a request through a published port costs, beside the same request through a forwarded port.

import { Agent, get } from "node:http";
import { Sandbox } from "../../end2end/support/sandbox.ts";
import { NO_RATE_LIMIT } from "../support/api.ts";
import { cliOf, type Lab, listensOn, NO_POOL } from "../support/lab.ts";
import type { Result } from "../support/report.ts";
import { byTurns, millis, repeat } from "../support/turns.ts";

const [PUBLIC, PRIVATE, FORWARDED] = [3000, 3001, 7690];
const APP = `for (const port of [${PUBLIC}, ${PRIVATE}]) http.createServer((_, answer) => answer.end("ok")).listen(port)`;

function request(port: number, headers: Record<string, string>, agent: Agent): Promise<void> {
  return new Promise((resolve, reject) => {
    get({ host: "127.0.0.1", port, headers, agent }, (answer) => {
      if (answer.statusCode === 200) answer.resume().on("end", resolve);
      else reject(new Error(`the answer was ${answer.statusCode ?? 0}`));
    }).on("error", reject);
  });
}

export async function ports(lab: Lab): Promise<Result[]> {
  const server = await lab.server(...NO_POOL, ...NO_RATE_LIMIT);
  const sandbox = await Sandbox.create(server, "bench");
  await sandbox.serve(PRIVATE, `node -e '${APP}'`);
  const variables = Object.entries(cliOf(server)).map(([name, value]) => `${name}=${value ?? ""}`);
  await lab.start(
    "env",
    [...variables, "pols", "forward", "bench", `${PUBLIC}:${FORWARDED}`],
    listensOn(FORWARDED),
  );
  const host = async (port: number, ...flags: string[]) =>
    new URL(await sandbox.publish(port, ...flags)).host;
  const side = (port: number, headers: Record<string, string>) => {
    const agent = new Agent({ keepAlive: true });
    lab.defer(() => {
      agent.destroy();
    });
    return () => repeat(200, () => millis(() => request(port, headers, agent)));
  };
  const samples = await byTurns(20, {
    public: side(server.port, { host: await host(PUBLIC, "--public") }),
    private: side(server.port, { host: await host(PRIVATE), authorization: `Bearer ${server.apiKey ?? ""}` }),
    forwarded: side(FORWARDED, {}),
  });
  const peer = { name: "`pols forward`, on an open connection", samples: samples.forwarded };
  return [
    { work: "A request to a public port", unit: "ms", samples: samples.public, peer },
    { work: "A request to a private port", unit: "ms", samples: samples.private, peer },
  ];
}
