// What clients may take of the server's listener.

import { once } from "node:events";
import { connect } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "@playwright/test";
import { ACCOUNT, type Server } from "../../../end2end/support/server.ts";
import { repeat } from "../turns.ts";
import { openWebSocket, type Wire } from "../wire.ts";
import { type Fixture, KIB, type LimitCase } from "./case.ts";

async function logIn(server: Server): Promise<string> {
  const body = new URLSearchParams({ email: ACCOUNT.email, password: ACCOUNT.password });
  const reply = await fetch(`${server.url}/fn/log_in`, {
    method: "POST",
    headers: { origin: server.url },
    body,
  });
  return reply.headers.getSetCookie()[0]?.split(";")[0] ?? "";
}

export async function clientCases({ server, api }: Fixture): Promise<LimitCase[]> {
  const cookie = await logIn(server);
  const held: Pick<Wire, "close">[] = [];
  const closeAll = () => {
    for (const connection of held.splice(0)) connection.close();
    // They count until the server has seen them close.
    return sleep(300);
  };
  const answered = async (headers = ""): Promise<void> => {
    const socket = connect(server.port, "127.0.0.1");
    held.push({ close: () => socket.resetAndDestroy() });
    socket.write(`GET /healthz HTTP/1.1\r\nHost: localhost\r\n${headers}\r\n`);
    expect(String(await once(socket, "data"))).toMatch(/^HTTP\/1.1 200/);
  };
  const openLiveSocket = () =>
    new Promise((heard, failed) => {
      openWebSocket(new URL("/ws/live", server.url), heard, cookie).then((wire) => held.push(wire), failed);
    });

  return [
    {
      name: "A request's head of 256 KiB",
      size: 250 * KIB,
      work: (bytes) => answered(`Padding: ${"x".repeat(bytes)}\r\n`),
      after: closeAll,
    },
    {
      name: "A burst of 3,000 requests",
      size: 3000,
      work: (count) => repeat(count, () => api("GET", "/me")),
    },
    {
      name: "1,000 sockets of one person",
      size: 1000,
      work: (count) => repeat(count, openLiveSocket),
      after: closeAll,
    },
    {
      name: "10,000 connections, which 20,000 open files allow",
      size: 9900,
      work: (count) => repeat(count, () => answered()),
      after: closeAll,
    },
  ];
}
