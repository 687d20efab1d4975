import { setTimeout } from "node:timers/promises";
import { expect } from "@playwright/test";
import { DesktopPane, link, memoryOf, region, status, TerminalPane, visit } from "../support/console.ts";
import { SERVER_AWAY, test } from "../support/fixtures.ts";
import { Network } from "../support/network.ts";

test("idle connections outlive a proxy's limit, and dead ones are marked and mended", async ({
  newBrowser,
  login,
  server,
  sandbox,
  allowedComplaints,
}) => {
  allowedComplaints.push(SERVER_AWAY);
  const idleLimitMillis = 10_000;
  const network = new Network(server.port, idleLimitMillis);
  const page = await newBrowser({ storageState: login, proxy: await network.listen() });
  await sandbox.closeTerminals();
  const terminal = await TerminalPane.open(page, `${sandbox.page()}?panes=desktop,terminal`);
  const desktop = new DesktopPane(page);
  await expect(desktop.connection).toHaveText("Live");

  // Sitting idle is the thing under test.
  await setTimeout(idleLimitMillis + 2000);
  expect([network.socketsOpened, network.socketsCut]).toEqual([3, 0]);

  network.discard();
  await Promise.all([
    expect(region(page, "Desktop")).toContainText("may be out of date"),
    expect(terminal.connection).toHaveText(/Stale|Reconnecting/),
    expect(status(page, "Connection")).toContainText("Reconnecting"),
  ]);
  network.mend();
  for (const { connection } of [desktop, terminal]) await expect(connection).toHaveText("Live");
  await terminal.run("echo back-$((6*7))");
  await expect(terminal.screen).toContainText("back-42");
  await page.close();
  network.close();
});

test("after a flood on a slow link, less than a second of output lies between Ctrl-C and the prompt", async ({
  newBrowser,
  login,
  server,
  sandbox,
}) => {
  const network = new Network(server.port);
  const page = await newBrowser({ storageState: login, proxy: await network.listen() });
  await sandbox.closeTerminals();
  const terminal = await TerminalPane.open(page, sandbox.page("terminal"));
  const guestKib = async () =>
    Number(await sandbox.sh("ps -o rss= -p $(systemctl show -P MainPID pols-guest)"));
  const pageBytes = async () => (await memoryOf(page)).bytes;
  const before = { guest: await guestKib(), page: await pageBytes() };

  network.bytesPerSecond = 200_000;
  // A flood is sent as screens, which short lines would leave too small to load the link.
  await terminal.run(`PS1='prompt-$((6*7)) '; yes ${"é".repeat(120)}`);
  await expect
    .poll(() => network.deliveredBytes, { timeout: 120_000 })
    .toBeGreaterThan(10 * network.bytesPerSecond);
  expect((await guestKib()) - before.guest).toBeLessThan(64 << 10);
  expect((await pageBytes()) - before.page).toBeLessThan(64 << 20);

  // Counted in bytes, not time, so that a busy machine cannot fail the test.
  await page.keyboard.press("Control+C");
  const atKey = network.deliveredBytes;
  await expect(terminal.screen).toContainText("prompt-42");
  expect(network.deliveredBytes - atKey).toBeLessThan(network.bytesPerSecond);
  await page.close();
  network.close();
});

test("ten tabs of one browser all load and stay live", async ({ member, server, sandbox }) => {
  const tabs = [member];
  while (tabs.length < 10) tabs.push(await member.context().newPage());
  for (const tab of tabs) await visit(tab, `${sandbox.page()}?panes=steps`);
  await sandbox.publish(4321);
  for (const tab of tabs) await expect(link(tab, "Open port 4321")).toBeVisible();
  await server.pols(["host", "rm", sandbox.name, "4321"]);
});
