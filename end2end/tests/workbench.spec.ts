import { setTimeout } from "node:timers/promises";
import { expect, type Locator, type Page, type WebSocket } from "@playwright/test";
import {
  button,
  colourOf,
  DesktopPane,
  heading,
  link,
  memoryOf,
  region,
  TerminalPane,
  textbox,
  visit,
} from "../support/console.ts";
import { IS_LONG, test } from "../support/fixtures.ts";

const [RED, BLUE] = [
  [255, 0, 0],
  [0, 0, 255],
];
const paint = (colour: string) => `printf '\\e]11;${colour}\\a'; sleep 900`;
const boxOf = async (element: Locator) =>
  (await element.boundingBox()) ?? { x: NaN, y: NaN, width: NaN, height: NaN };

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
    {
      page: member,
      url: sandbox.page("desktop"),
      tabs: ["Overview", "Workbench", "Files", "Timeline", "Settings"],
    },
    { page: await newBrowser(), url: shared.url, tabs: ["Stats"] },
  ];
  for (const { page, url, tabs } of tours) {
    const sockets = watchSockets(page);
    const desktop = await DesktopPane.open(page, url);
    const terminal = new TerminalPane(page);
    await link(page, "Terminal").click();
    await expect(terminal.connection).toHaveText("Live");
    await terminal.run("clear; sleep 1; echo meanwhile-$((6*7))");
    for (const tab of [...tabs, "Desktop"]) {
      await link(page, tab).click();
      await expect(link(page, tab)).toHaveAttribute("aria-current", "page");
    }
    await expect(desktop.screen).toBeVisible();
    await link(page, "Terminal").click();
    await expect(terminal.screen).toContainText("meanwhile-42");
    expect(sockets.map((socket) => socket.isClosed())).toEqual([false, false, false]);
  }
});

test("files open in the workbench, beside the terminal that was chosen", async ({ member, sandbox }) => {
  await sandbox.sh("mkdir -p bench");
  const terminal = await TerminalPane.open(member, sandbox.page("workbench"));
  await expect(terminal.input).not.toBeFocused();
  await button(member, "New terminal").click();
  await expect(terminal.input).toBeFocused();
  await expect(member).toHaveURL(/terminal=/);
  await link(region(member, "Files"), "bench").click();
  await expect(heading(member, "This folder is empty")).toBeVisible();
  await button(member, "New file").click();
  await textbox(member.getByRole("dialog"), "Name").fill("note");
  await button(member, "Create file").click();
  await expect(member).toHaveURL(sandbox.page("workbench?path=%2Fhome%2Fuser%2Fbench%2Fnote"));
  await expect(terminal.connection).toHaveText("Live");
  await expect(
    member.getByRole("navigation", { name: "Terminals" }).getByRole("button").nth(1),
  ).toHaveAttribute("aria-current", "true");
  await sandbox.sh("rm -r bench");
});

test("panes are resized by mouse and by keyboard, and a reload keeps the layout", async ({
  member,
  sandbox,
}) => {
  await TerminalPane.open(member, sandbox.page("workbench"));
  const [desktop, terminal] = [region(member, "Desktop"), region(member, "Terminal")];
  const splitter = (name: string) => member.getByRole("separator", { name });
  const first = { desktop: await boxOf(desktop), terminal: await boxOf(terminal) };

  const grip = await boxOf(splitter("Width of the desktop"));
  await splitter("Width of the desktop").hover();
  await member.mouse.down();
  await member.mouse.move(grip.x + grip.width / 2 - 150, grip.y + 50);
  await member.mouse.up();
  expect((await boxOf(desktop)).width).toBeCloseTo(first.desktop.width - 150, -1);
  await splitter("Height of the terminal").press("End");
  await expect(splitter("Height of the terminal")).toHaveAttribute("aria-valuenow", /^8[3-6]$/);
  expect((await boxOf(terminal)).height).toBeGreaterThan(first.terminal.height + 100);
  await button(member, "Activity").click();

  const changed = [await boxOf(desktop), await boxOf(terminal)];
  await TerminalPane.open(member, member.url());
  expect([await boxOf(desktop), await boxOf(terminal)]).toEqual(changed);
  await expect(member.getByRole("group", { name: "Activity" })).toBeVisible();
  await splitter("Width of the desktop").dblclick();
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
    [() => link(member, "Settings").click(), () => link(member, "Desktop").click()],
  ] as const;
  const sockets = watchSockets(member);
  const desktop = await DesktopPane.open(member, sandbox.page("desktop"));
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
  await visit(member, sandbox.page("workbench"));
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
