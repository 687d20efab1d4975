import {
  type BrowserContext,
  type BrowserContextOptions,
  test as base,
  expect,
  type Page,
} from "@playwright/test";
import { logIn } from "./console.ts";
import { Sandbox } from "./sandbox.ts";
import { Server } from "./server.ts";

type Login = Awaited<ReturnType<BrowserContext["storageState"]>>;

interface TestFixtures {
  /** Any error or warning in a browser's console fails the test, unless a pattern here allows it. */
  allowedComplaints: RegExp[];
  /** Opens a page in a browser of its own, which is not logged in unless the options say so. */
  newBrowser: (options?: BrowserContextOptions) => Promise<Page>;
  /** A page that is logged in to the shared server. */
  member: Page;
  /** A server with its first account and nothing else, for this test alone. Name it first, so that it goes last. */
  ownServer: Server;
}

interface WorkerFixtures {
  server: Server;
  sandbox: Sandbox;
  login: Login;
}

/** `scripts/test --suite long` sets this, and runs the tests that are tagged `@long` at their full length. */
export const IS_LONG = process.env.POLS_TEST_LONG !== undefined;

/** What Chromium logs by itself when the server is away or about to end, and when it answers with a refusal. */
export const SERVER_AWAY = /net::ERR_|WebSocket connection to .* failed|Failed when connecting|status of 503/;
export const refusal = (status: number) => new RegExp(`responded with a status of ${status}`);

/** Chromium warns of this whenever a page, or a part of one, goes before its socket has opened. */
const LEFT_WHILE_CONNECTING = /WebSocket is closed before the connection is established/;
/** And noVNC of this, when a desktop goes in the middle of an update. */
const LEFT_WHILE_DRAWING = /^Got data while disconnected/;

/** xterm.js notes this when a busy machine delays its idle work. */
const IDLE_WORK_LATE = /^task queue exceeded allotted deadline/;

/** Chromium hints at this when noVNC copies its canvas for a second change of size. */
export const RESIZED_AGAIN = /^Canvas2D: Multiple readback/;

async function withServer(use: (server: Server) => Promise<void>): Promise<void> {
  const server = new Server();
  try {
    await server.bootstrap();
    await server.start();
    await use(server);
  } finally {
    await server.destroy();
  }
}

export const test = base.extend<TestFixtures, WorkerFixtures>({
  server: [async ({}, use) => withServer(use), { scope: "worker" }],
  ownServer: ({}, use) => withServer(use),
  sandbox: [async ({ server }, use) => use(await Sandbox.create(server, "shared")), { scope: "worker" }],
  login: [
    async ({ browser, server }, use) => {
      const page = await browser.newPage({ javaScriptEnabled: false });
      await logIn(page, server);
      const login = await page.context().storageState();
      await page.close();
      await use(login);
    },
    { scope: "worker" },
  ],

  allowedComplaints: async ({}, use) => use([LEFT_WHILE_CONNECTING, LEFT_WHILE_DRAWING, IDLE_WORK_LATE]),
  newBrowser: async ({ browser, allowedComplaints }, use) => {
    const contexts: BrowserContext[] = [];
    const complaints: string[] = [];
    await use(async (options) => {
      const context = await browser.newContext(options);
      contexts.push(context);
      context.on("weberror", (failure) => complaints.push(failure.error().stack ?? failure.error().message));
      context.on("console", (message) => {
        if (["error", "warning"].includes(message.type()))
          complaints.push(`${message.text()} (${message.location().url})`);
      });
      return context.newPage();
    });
    const unexpected = complaints.filter((text) => !allowedComplaints.some((allowed) => allowed.test(text)));
    await Promise.all(contexts.map((context) => context.close()));
    expect([...new Set(unexpected)], "the browser's console").toEqual([]);
  },
  member: async ({ newBrowser, login }, use) => use(await newBrowser({ storageState: login })),
});
