// What reaches a sandbox through links and ports, and what leaves it through the gateway.

import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import type { Duplex } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import type { Lab } from "../lab.ts";
import { range, repeat } from "../turns.ts";
import { type Fixture, type LimitCase, SANDBOX } from "./case.ts";

const DNS_QUERIES_PER_SECOND = 500;

const HOLD_CONNECTIONS = `
import resource, socket, sys
resource.setrlimit(resource.RLIMIT_NOFILE, (2048, 2048))
held = [socket.create_connection(("203.0.113.10", 9)) for _ in range(int(sys.argv[1]))]`;

const LOOK_UP_NAMES = `
import socket, sys, uuid
for _ in range(int(sys.argv[1])):
    socket.gethostbyname(f"{uuid.uuid4()}.test.")`;

/** A proxy on loopback that accepts every tunnel and dials nothing. Returns the server's flag for it. */
export async function startProxy(lab: Lab): Promise<string> {
  const proxy = createServer().on("connect", (_, tunnel: Duplex) => {
    tunnel.on("error", () => undefined).on("end", () => tunnel.destroy());
    tunnel.resume().write("HTTP/1.1 200 OK\r\n\r\n");
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  lab.defer(() => proxy.close());
  return `--egress-proxy=http://127.0.0.1:${(proxy.address() as AddressInfo).port}`;
}

export function networkCases({ api, exec, removeAll }: Fixture): LimitCase[] {
  const setPolicy = (policy: string) => api("PUT", `${SANDBOX}/egress`, { policy });
  const python = (script: string, count: number) =>
    exec({ command: ["python3", "-c", script, String(count)] });

  return [
    {
      name: "100 links",
      size: 100,
      work: (count) => repeat(count, () => api("POST", `${SANDBOX}/links`, { scopes: ["desktop"] })),
      after: () => removeAll(`${SANDBOX}/links`, "/links"),
    },
    {
      name: "100 published ports",
      size: 100,
      work: async (count) => {
        await repeat(count, (number) => api("POST", `${SANDBOX}/ports`, { port: 3000 + number }));
        await repeat(count, (number) => api("DELETE", `${SANDBOX}/ports/${3000 + number}`));
      },
    },
    {
      name: "A network policy of 256 entries",
      size: 256,
      work: (count) =>
        setPolicy(
          range(count)
            .map((number) => `host-${number}.example.com`)
            .join(","),
        ),
    },
    {
      name: "1,024 connections through the gateway",
      size: 1000,
      before: () => setPolicy("203.0.113.10"),
      work: (count) => python(HOLD_CONNECTIONS, count),
      // They count until both sides have closed them.
      after: () => sleep(300),
    },
    {
      name: "A burst of 1,000 DNS queries",
      size: 1000,
      before: (count) => setPolicy("example.com").then(() => sleep((1000 * count) / DNS_QUERIES_PER_SECOND)),
      work: (count) => python(LOOK_UP_NAMES, count),
    },
  ];
}
