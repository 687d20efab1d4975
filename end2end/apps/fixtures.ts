import { join } from "node:path";
import { type BrowserContext, expect, type Page } from "@playwright/test";
import { link, visit } from "../support/console.ts";
import { test as base } from "../support/fixtures.ts";
import type { Link, Sandbox } from "../support/sandbox.ts";
import { Server } from "../support/server.ts";

export const ACCESSES = ["private", "link", "public"] as const;
export type Access = (typeof ACCESSES)[number];

export interface Options {
  /** With it, the console and the ports are under two registrable domains. Without it, under localhost. */
  https: boolean;
}

interface Fixtures {
  /** Runs a server's command until the test ends, and waits until it listens. Gives a reader of its output. */
  start: (port: number, command: string, where?: Sandbox) => Promise<() => Promise<string>>;
  /** Publishes a port until the test ends, and gives its origin. */
  publish: (port: number, access: Access, where?: Sandbox) => Promise<string>;
  /** Publishes ports, and opens only the first, in a new browser of the one whom that access is for. */
  open: (access: Access, port: number, ...others: number[]) => Promise<{ page: Page; origin: string }>;
}

function folder(variable: string): string {
  const path = process.env[variable];
  if (!path) throw new Error("run this with scripts/test --suite apps");
  return path;
}

export const tlsFile = (name: string) => join(folder("POLS_TEST_TLS"), name);
export const downloaded = (name: string) => join(folder("POLS_TEST_DOWNLOADS"), name);

/** Makes a link to the ports that are published now, and returns the tab in which its holder opens one. */
export async function openThroughLink(page: Page, sandbox: Sandbox, port: number): Promise<Page> {
  await visit(page, (await sandbox.server.json<Link>("share", "new", sandbox.name, "--scope", "ports")).url);
  const [tab] = await Promise.all([
    page.context().waitForEvent("page"),
    link(page, `Open port ${port}`).click(),
  ]);
  await page.close();
  return tab;
}

export const test = base.extend<Fixtures, Options>({
  https: [false, { scope: "worker", option: true }],
  server: [
    async ({ https }, use) => {
      const server = new Server();
      const flags = ["--warm-pool", "0"];
      if (https) {
        server.https = { domain: "console.pols.test", ca: tlsFile("ca.pem") };
        server.port = 443;
        flags.push("--domain", server.https.domain, "--ports-domain", "apps.example.test");
        flags.push("--tls-cert", tlsFile("site.pem"), "--tls-key", tlsFile("site.key"));
      }
      try {
        await server.bootstrap();
        await server.start(...flags);
        await use(server);
      } finally {
        await server.destroy();
      }
    },
    { scope: "worker" },
  ],

  allowedComplaints: ({ allowedComplaints }, use) => use([...allowedComplaints, /favicon\.(ico|png)/]),

  start: async ({ server, sandbox }, use, testInfo) => {
    const started: { port: number; where: Sandbox; id: string }[] = [];
    const listening = (where: Sandbox, port: number) => where.sh(`ss -Hltn sport = :${port}`);
    const output = (where: Sandbox, id: string) => server.pols(["command", "logs", where.name, id]);
    await use(async (port, command, where = sandbox) => {
      const script = `exec 2>&1; ${command}`;
      const id = (await server.pols(["exec", where.name, "--background", "--", "bash", "-c", script])).trim();
      started.push({ port, where, id });
      await expect.poll(() => listening(where, port), { message: command, timeout: 120_000 }).not.toBe("");
      return () => output(where, id);
    });
    for (const { port, where, id } of started) {
      if (testInfo.status !== testInfo.expectedStatus)
        console.log(`The output of the server on port ${port}:\n${await output(where, id)}`);
      await server.pols(["command", "kill", where.name, id]);
      await expect.poll(() => listening(where, port)).toBe("");
    }
  },

  publish: async ({ server, sandbox }, use) => {
    const published = new Map<string, string[]>();
    await use(async (port, access, where = sandbox) => {
      const { origin } = new URL(await where.publish(port, ...(access === "public" ? ["--public"] : [])));
      published.set(origin, [where.name, String(port)]);
      return origin;
    });
    for (const port of published.values()) await server.pols(["host", "rm", ...port]);
  },

  open: async ({ sandbox, login, newBrowser, publish }, use) => {
    const browsers: BrowserContext[] = [];
    await use(async (access, port, ...others) => {
      const origin = await publish(port, access);
      for (const other of others) await publish(other, access);
      const page = await newBrowser(access === "private" ? { storageState: login } : {});
      browsers.push(page.context());
      if (access === "link") return { page: await openThroughLink(page, sandbox, port), origin };
      await page.goto(origin);
      return { page, origin };
    });
    // Before the ports and the apps go, of which an open page would complain.
    for (const page of browsers.flatMap((browser) => browser.pages())) await page.close();
  },
});
