import { setTimeout } from "node:timers/promises";
import { expect, type Locator, type Page, type WebSocket } from "@playwright/test";
import { check } from "../support/accessibility.ts";
import {
  colourOf,
  DesktopPane,
  heading,
  link,
  memoryOf,
  pane,
  region,
  TerminalPane,
  visit,
} from "../support/console.ts";
import { IS_LONG, test } from "../support/fixtures.ts";
import { Sandbox } from "../support/sandbox.ts";

const [RED, BLUE] = [
  [255, 0, 0],
  [0, 0, 255],
];
const paint = (colour: string) => `printf '\\e]11;${colour}\\a'; sleep 900`;
const boxOf = async (element: Locator) =>
  (await element.boundingBox()) ?? { x: NaN, y: NaN, width: NaN, height: NaN };

const both = (sandbox: Sandbox) => `${sandbox.page()}?panes=desktop,terminal`;

function watchSockets(page: Page): WebSocket[] {
  const sockets: WebSocket[] = [];
  page.on("websocket", (socket) => sockets.push(socket));
  return sockets;
}

test.beforeEach(({ sandbox }) => sandbox.closeTerminals());

test("no tab of a sandbox or of a link drops a connection", async ({
  member,
  newBrowser,
  sandbox,
  server,
}) => {
  const shared = await server.json<{ url: string }>(
    "share",
    "new",
    sandbox.name,
    "--scope",
    "desktop,terminal,stats",
    "--control",
  );
  const tours = [
    { page: member, url: both(sandbox), tabs: ["Changes", "History", "Files", "Settings", "Live"] },
    { page: await newBrowser(), url: shared.url, tabs: ["Stats", "Desktop", "Terminal"] },
  ];
  for (const { page, url, tabs } of tours) {
    const sockets = watchSockets(page);
    const desktop = await DesktopPane.open(page, url);
    const terminal = new TerminalPane(page);
    if (page !== member) await link(page, "Terminal").click();
    await expect(terminal.connection).toHaveText("Live");
    await terminal.run("clear; sleep 1; echo meanwhile-$((6*7))");
    for (const tab of tabs) {
      await link(page, tab).click();
      await expect(link(page, tab)).toHaveAttribute("aria-current", "page");
      await expect(desktop.screen).toBeVisible({ visible: ["Live", "Desktop"].includes(tab) });
    }
    await expect(terminal.screen).toContainText("meanwhile-42");
    expect(sockets.map((socket) => socket.isClosed())).toEqual([false, false, false]);
  }
});

test("panes appear as they come into use, until some are chosen", async ({ member, server }) => {
  const sandbox = await Sandbox.create(server, "paned");
  const shown = member.getByRole("group", { name: "Panes" }).getByRole("button", { pressed: true });
  await visit(member, sandbox.page());
  await expect(shown).toHaveText(["Steps", "Details", ""]);
  await expect(heading(member, "No steps yet")).toBeVisible();
  await check(member);
  await sandbox.xterm("sleep 900");
  await expect(new DesktopPane(member).connection).toHaveText("Live");
  await expect(region(member, "Steps")).toContainText("xterm -maximized");
  await visit(member, sandbox.page());
  await expect(shown).toHaveText(["Desktop", "Steps", ""]);

  await pane(member, "Terminal").click();
  await expect(new TerminalPane(member).connection).toHaveText("Live");
  await pane(member, "Desktop").click();
  await expect(region(member, "Desktop")).toBeHidden();
  await expect
    .poll(async () => (await member.request.get(sandbox.page())).text())
    .not.toContain('aria-label="Desktop"');
  await visit(member, sandbox.page());
  await expect(shown).toHaveText(["Terminal", "Steps"]);
  await pane(member, "Show what is in use").click();
  await expect(shown).toHaveText(["Desktop", "Terminal", "Steps", ""]);
  await check(member);
  await member.close();
  await server.pols(["rm", sandbox.name]);
});

test("the first response has the running command, stats, links and ports", async ({
  newBrowser,
  login,
  server,
}) => {
  const sandbox = await Sandbox.create(server, "rendered");
  await Promise.all([sandbox.publish(3000), sandbox.share()]);
  const running = sandbox.sh("echo so far; until test -e go; do sleep 0.1; done");
  const page = await newBrowser({ storageState: login, javaScriptEnabled: false });
  await expect(async () => {
    await page.goto(sandbox.page());
    expect(await region(page, "Steps").innerText()).toMatch(/until test -e go.*so far/s);
    expect(await region(page, "At a glance").innerText()).toMatch(/vCPU.*MiB.*Desktop · control.*3000/s);
    await page.goto(`${server.url}/sandboxes`);
    expect(await page.getByRole("row", { name: "rendered" }).innerText()).toMatch(
      /until test -e go.*3000.*vCPU/s,
    );
  }).toPass({ timeout: 45_000 });
  await page.goto(sandbox.page());
  await pane(page, "Details").click();
  await expect(region(page, "Ports")).toHaveCount(0);
  await sandbox.sh("touch go");
  await running;
  await server.pols(["rm", sandbox.name]);
});

test("panes are resized by mouse and by keyboard, and a reload keeps the layout", async ({
  member,
  sandbox,
}) => {
  const terminalPane = await TerminalPane.open(member, `${both(sandbox)},steps`);
  await expect(terminalPane.input).not.toBeFocused();
  const [desktop, terminal] = [region(member, "Desktop"), region(member, "Terminal")];
  const splitter = (name: string) => member.getByRole("separator", { name });
  const first = { desktop: await boxOf(desktop), terminal: await boxOf(terminal) };

  const grip = await boxOf(splitter("Width of the screens"));
  await splitter("Width of the screens").hover();
  await member.mouse.down();
  await member.mouse.move(grip.x + grip.width / 2 - 150, grip.y + 50);
  await member.mouse.up();
  expect((await boxOf(desktop)).width).toBeCloseTo(first.desktop.width - 150, -1);
  await splitter("Height of the desktop").press("Home");
  await expect(splitter("Height of the desktop")).toHaveAttribute("aria-valuenow", /^1[4-7]$/);
  expect((await boxOf(terminal)).height).toBeGreaterThan(first.terminal.height + 100);

  const changed = [await boxOf(desktop), await boxOf(terminal)];
  await TerminalPane.open(member, sandbox.page());
  expect([await boxOf(desktop), await boxOf(terminal)]).toEqual(changed);
  await splitter("Width of the screens").dblclick();
  await splitter("Height of the desktop").dblclick();
  expect(await boxOf(desktop)).toEqual(first.desktop);
});

test("a desktop that cannot be seen is not drawn, and is current when it is seen again", async ({
  member,
  sandbox,
}) => {
  // A headless browser's pages are never hidden, so this says so as a browser would.
  const setHidden = (hidden: boolean) =>
    member.evaluate((value) => {
      Object.defineProperty(document, "hidden", { value, configurable: true });
      document.dispatchEvent(new Event("visibilitychange", { bubbles: true }));
    }, hidden);
  const ways = [
    [() => setHidden(true), () => setHidden(false)],
    [() => link(member, "Settings").click(), () => link(member, "Live").click()],
  ] as const;
  const sockets = watchSockets(member);
  const desktop = await DesktopPane.open(member, `${sandbox.page()}?panes=desktop`);
  const canvas = member.getByRole("img", { name: "The desktop's screen", includeHidden: true });
  for (const [hide, show] of ways) {
    await sandbox.xterm(paint("red"));
    await expect.poll(() => colourOf(canvas)).toEqual(RED);
    await hide();
    await sandbox.xterm(paint("blue"));
    // Longer than a silent connection is kept.
    await setTimeout(hide === ways[0][0] ? 17_000 : 1000);
    expect(await colourOf(canvas)).toEqual(RED);
    await show();
    await expect.poll(() => colourOf(canvas)).toEqual(BLUE);
    await expect(desktop.connection).toHaveText("Live");
  }
  expect(sockets).toHaveLength(2);
});

const VISITS = IS_LONG ? 100 : 20;

test(`opening and leaving the desktop and terminal ${VISITS} times leaks no socket or memory @long`, async ({
  member,
  sandbox,
}) => {
  test.setTimeout(900_000);
  const sockets = watchSockets(member);
  const screens = [new DesktopPane(member), new TerminalPane(member)];
  const inSandbox = () =>
    sandbox.sh("sudo ls /proc/$(systemctl show -P MainPID pols-guest)/fd | wc -l").then(Number);
  await visit(member, both(sandbox));
  for (const { connection } of screens) await expect(connection).toHaveText("Live");
  await link(member, "Volumes").click();
  await expect(heading(member, "Volumes")).toBeVisible();

  const visitTimes = async (times: number) => {
    for (let round = 0; round < times; round++) {
      await member.goBack();
      for (const { connection } of screens) await expect(connection).toHaveText("Live");
      await member.goForward();
      await expect(heading(member, "Volumes")).toBeVisible();
    }
    await expect.poll(() => sockets.filter((socket) => !socket.isClosed()).length).toBe(1);
    return { ...(await memoryOf(member)), files: await inSandbox() };
  };
  const [warm, after] = [await visitTimes(5), await visitTimes(VISITS)];
  expect(sockets.length).toBeGreaterThan(2 * (5 + VISITS));
  expect(after.nodes).toBeLessThan(warm.nodes + 100);
  expect(after.listeners).toBeLessThan(warm.listeners + VISITS);
  expect(after.files).toBeLessThan(warm.files + 20);
  // One picture is 8 MiB, and one terminal's lines are several.
  expect(after.bytes - warm.bytes).toBeLessThan(4 << 20);
});

test("a page stays with its sandbox through a rename, and its agent starts in it", async ({
  member,
  server,
}) => {
  const { id } = await server.json<{ id: string }>("new", "first-name", "--size", "small");
  await server.pols(["stop", id]);
  await visit(member, `${server.url}/sandboxes/${id}`);
  await link(member, "Start an agent here").click();
  await expect(member.getByRole("combobox", { name: "Where" })).toHaveValue(/first-name$/);

  await visit(member, `${server.url}/sandboxes/${id}`);
  await link(member, "All steps").click();
  await expect(member).toHaveURL(/first-name\/history/);
  await expect(region(member, "Step")).toBeVisible();
  await server.pols(["update", id, "--name", "second-name"]);
  await expect(member).toHaveURL(/second-name\/history/);

  await server.pols(["rm", id]);
  await Sandbox.create(server, "second-name");
  await visit(member, `${server.url}/sandboxes/${id}`);
  await expect(link(member, "All steps")).toHaveAttribute("href", new RegExp(id));
  await server.pols(["rm", "second-name"]);
});
