import { devices, expect, type Page } from "@playwright/test";
import { check } from "../support/accessibility.ts";
import { button, DesktopPane, link, region, TerminalPane, textbox, visit } from "../support/console.ts";
import { RESIZED_AGAIN, test } from "../support/fixtures.ts";
import { api } from "../support/mcp/agent.ts";
import { watchInput } from "../support/mcp/tours.ts";
import { type Link, Sandbox } from "../support/sandbox.ts";

const PHONE = { ...devices["Pixel 7"], viewport: { width: 390, height: 664 } };
const REASON = [
  "Please log in.",
  "The account is the one for staging.",
  "Use the second factor.",
  "Then hand back.",
].join("\n");

const boxOf = async ({ screen }: DesktopPane) =>
  (await screen.boundingBox()) ?? { x: 0, y: 0, width: 0, height: 0 };
const widthOf = async (desktop: DesktopPane) => (await boxOf(desktop)).width;
const sizeOf = (sandbox: Sandbox) => sandbox.sh("xdotool getdisplaygeometry");
const toasts = (page: Page) => region(page, "Notifications");

type Stroke = [x: number, y: number, toX: number, toY: number];

/** Moves a finger along each stroke, all at once. */
async function swipe(page: Page, strokes: Stroke[], steps = 10): Promise<void> {
  const input = await page.context().newCDPSession(page);
  for (let step = 0; step <= steps; step++) {
    const along = (from: number, to: number) => from + ((to - from) * step) / steps;
    const touchPoints = strokes.map(([x, y, toX, toY], id) => ({ id, x: along(x, toX), y: along(y, toY) }));
    await input.send("Input.dispatchTouchEvent", {
      type: step === 0 ? "touchStart" : "touchMove",
      touchPoints,
    });
  }
  await input.send("Input.dispatchTouchEvent", { type: "touchEnd", touchPoints: [] });
}

test("the desktop gets the window, and zooming moves only the view", async ({
  member,
  newBrowser,
  sandbox,
}) => {
  const events = await watchInput(sandbox);
  const linked = await DesktopPane.open(await newBrowser(), (await sandbox.share("--view-only")).url);
  const desktop = await DesktopPane.open(member, sandbox.page("desktop"));
  await button(member, "Take control").click();
  await expect(button(member, "Hand back")).toBeVisible();
  for (const shown of [linked, desktop]) {
    await expect.poll(async () => (await widthOf(shown)) / 1920).toBeGreaterThanOrEqual(0.7);
    await expect(shown.screen).toBeInViewport({ ratio: 0.999 });
  }

  await button(member, "Actual size").click();
  await expect.poll(() => widthOf(desktop)).toBe(1920);
  await member.mouse.move(700, 500);
  await member.keyboard.down("Control");
  await member.mouse.wheel(0, -200);
  await member.keyboard.up("Control");
  await expect(region(member, "Desktop")).toContainText("200%");
  await desktop.screen.click({ position: { x: 601, y: 603 } });
  await expect
    .poll(async () => (await events()).filter((event) => event !== "Control_L"))
    .toEqual(["1 300,301 300,301"]);
  await button(member, "Fit").click();
  await expect(desktop.screen).toBeInViewport({ ratio: 0.999 });
  await check(member);

  await button(linked.page, "Actual size").click();
  const before = await boxOf(linked);
  await linked.page.mouse.move(700, 500);
  await linked.page.mouse.down();
  await linked.page.mouse.move(600, 450, { steps: 5 });
  expect(await boxOf(linked)).toMatchObject({ x: before.x - 100, y: before.y - 50 });
  await linked.page.setViewportSize({ width: 800, height: 600 });
  expect(await sizeOf(sandbox)).toBe("1920 1080\n");
  await button(member, "Hand back").click();
});

test("the screen has the size that it was given, and every viewer follows a change", async ({
  member,
  newBrowser,
  server,
  allowedComplaints,
}) => {
  allowedComplaints.push(RESIZED_AGAIN);
  await expect(server.pols(["new", "--screen", "100x100"])).rejects.toThrow("320 pixels or more");
  await server.pols(["new", "sized", "--size", "small", "--screen", "1280x800"]);
  const sandbox = new Sandbox(server, "sized");
  expect(await sizeOf(sandbox)).toBe("1280 800\n");
  await server.pols(["browser", "go", "sized", "about:blank"]);
  expect(await server.pols(["diff", "sized"]), "its profile is folded").not.toContain("pols-browser/");
  const watched = await DesktopPane.open(await newBrowser(), (await sandbox.share("--view-only")).url);

  await server.pols(["update", "sized", "--screen", "1001x1201"]);
  expect(await sizeOf(sandbox)).toBe("1001 1201\n");
  await expect(watched.screen).toHaveJSProperty("height", 1201);
  await expect(watched.screen).toBeInViewport({ ratio: 0.999 });
  await expect
    .poll(() => sandbox.sh("xdotool getactivewindow getwindowgeometry"))
    .toContain("Geometry: 1001x11");
  await server.pols(["computer", "click", "sized", "1000", "1100"]);
  await expect(server.pols(["computer", "click", "sized", "1001", "0"])).rejects.toThrow("1001x1201");

  await visit(member, sandbox.page("settings"));
  await textbox(member, "Screen size").fill("2560x1440");
  await button(member, "Resize").click();
  await expect(watched.screen).toHaveJSProperty("width", 2560);
  await server.pols(["fork", "sized", "sized-too"]);
  expect(await sizeOf(new Sandbox(server, "sized-too"))).toBe("2560 1440\n");
  await watched.page.close();
  await member.close();
  for (const name of ["sized", "sized-too"]) await server.pols(["rm", name, "--yes"]);
});

test("on a phone, helping fills the screen, and fingers move the view and not the desktop", async ({
  newBrowser,
  server,
  sandbox,
}) => {
  const events = await watchInput(sandbox);
  await api(server, "POST", `/sandboxes/${sandbox.name}/help-requests`, { reason: REASON });
  const phone = await newBrowser(PHONE);
  const desktop = await DesktopPane.open(phone, (await sandbox.share()).url);
  const request = phone.getByRole("group", { name: "Request for help" }).getByRole("status");
  const isWhole = () =>
    request.evaluate(
      (text) => text.scrollHeight <= text.clientHeight && text.scrollWidth <= text.clientWidth,
    );
  await expect(request).toContainText("Then hand back.");
  expect(await isWhole()).toBe(true);
  await expect(phone.getByText("Recorded")).toBeInViewport({ ratio: 1 });
  expect(await phone.locator(".screen-status").evaluate((bar) => bar.scrollWidth - bar.clientWidth)).toBe(0);

  await button(phone, "Take control").tap();
  await expect
    .poll(() => region(phone, "Desktop").boundingBox())
    .toEqual({ x: 0, y: 0, width: 390, height: 664 });
  await expect.poll(async () => (await boxOf(desktop)).height).toBeGreaterThan(480);
  if (process.env.POLS_SCREENSHOTS)
    await phone.screenshot({ path: `${process.env.POLS_SCREENSHOTS}/helping.png` });
  await button(phone, "Show the whole request").tap();
  expect(await isWhole()).toBe(true);
  await button(phone, "Show the whole request").tap();

  const filled = await widthOf(desktop);
  await swipe(phone, [
    [150, 400, 100, 400],
    [250, 400, 300, 400],
  ]);
  expect((await widthOf(desktop)) / filled).toBeCloseTo(2, 1);
  const { x } = await boxOf(desktop);
  await swipe(phone, [[50, 400, 350, 400]]);
  expect((await boxOf(desktop)).x).toBeCloseTo(x + 300, -1);

  await button(phone, "Fit").tap();
  await button(phone, "Trackpad").tap();
  await swipe(phone, [[200, 400, 100, 380]], 100);
  await phone.touchscreen.tap(300, 200);
  await expect.poll(events).toHaveLength(1);
  const [, clickedX] = /^1 (\d+),\d+ /.exec((await events())[0] ?? "") ?? [];
  // The picture is a fifth of its size, so a finger on it would have moved the pointer by 490.
  expect(960 - Number(clickedX)).toBeGreaterThanOrEqual(100);
  expect(960 - Number(clickedX)).toBeLessThan(160);

  for (const key of ["Esc", "Tab", "Left", "On-screen keyboard", "Ctrl"]) await button(phone, key).tap();
  await phone.keyboard.insertText("c");
  await phone.keyboard.insertText("d");
  await expect
    .poll(async () => (await events()).slice(1))
    .toEqual(["Escape", "Tab", "Left", "Control_L", "c", "d"]);
  await button(phone, "Hand back").tap();
  await expect(phone.getByRole("heading", { name: sandbox.name })).toBeVisible();
});

test("input that is not sent is said to be so, also in full screen", async ({ member, server, sandbox }) => {
  const desktop = await DesktopPane.open(member, sandbox.page("desktop"));
  await server.pols(["computer", "move", sandbox.name, "5", "5"]);
  await expect(region(member, "Desktop")).toContainText("The agent is driving");
  await button(member, "Full screen").click();
  await expect(link(member, "Templates")).toBeHidden();
  const isSaidInView = async () => {
    await expect(toasts(member)).toHaveText(/The agent is driving/);
    await button(toasts(member), "Dismiss").click();
  };
  await desktop.screen.click();
  await isSaidInView();
  await textbox(member, "Desktop keyboard").press("a");
  await isSaidInView();
  await button(member, "Clipboard").click();
  await textbox(member, "Desktop clipboard").fill("dropped");
  await button(member, "Send to desktop").click({ force: true });
  await isSaidInView();
  await button(member, "Take control").click();
  await button(member, "Hand back").click();
});

test("a dropped file lands in the Desktop folder, and replaces none unasked", async ({ member, sandbox }) => {
  const desktop = await DesktopPane.open(member, sandbox.page("desktop"));
  const drop = async (text: string) => {
    const dataTransfer = await member.evaluateHandle((text) => {
      const transfer = new DataTransfer();
      transfer.items.add(new File([text], "Grüße & more.txt"));
      return transfer;
    }, text);
    await desktop.screen.dispatchEvent("dragover", { dataTransfer });
    await expect(member.getByText("Drop to upload to ~/Desktop")).toBeVisible();
    await desktop.screen.dispatchEvent("drop", { dataTransfer });
  };
  await drop("first");
  await expect.poll(() => sandbox.read("Desktop/Gr*")).toBe("first");
  await drop("second");
  await expect(member.getByText("Grüße & more.txt already exists.")).toBeVisible();
  expect(await sandbox.read("Desktop/Gr*")).toBe("first");
});

test("a half-written reply outlasts a takeover, and the wall hides a private entry", async ({
  member,
  newBrowser,
  server,
  sandbox,
}) => {
  await api(server, "POST", `/sandboxes/${sandbox.name}/help-requests`, { reason: `${REASON} Again.` });
  await visit(member, `${server.url}/inbox`);
  const card = region(member, `Help in ${sandbox.name}`);
  await textbox(card, "Note to the agent").fill("I was about to");
  const helper = await newBrowser();
  await DesktopPane.open(helper, (await sandbox.share()).url);
  await button(helper, "Take control").click();
  await expect(card).toContainText("is helping");
  await expect(textbox(card, "Note to the agent")).toHaveValue("I was about to");

  await button(helper, "Private entry").click();
  await expect(button(helper, "Private entry")).toHaveAttribute("aria-pressed", "true");
  await visit(member, `${server.url}/sandboxes?view=wall`);
  const picture = member.getByAltText(`The desktop of ${sandbox.name}`);
  await expect(member.getByText("The desktop is hidden for now")).toBeVisible();
  await expect(picture).toBeHidden();
  await button(helper, "Hand back").click();
  await expect(picture).toBeVisible();
});

test("a phone's terminal has the missing keys, and terminals open once and are remembered", async ({
  member,
  newBrowser,
  sandbox,
}) => {
  await sandbox.closeTerminals();
  const phone = await newBrowser(PHONE);
  const terminal = await TerminalPane.open(
    phone,
    (await sandbox.server.json<Link>("share", "new", sandbox.name, "--scope", "terminal", "--control")).url,
  );
  await terminal.runRaw("head -c 7 >/tmp/keys");
  for (const key of ["Esc", "Tab", "Up", "Ctrl"]) await button(phone, key).tap();
  await phone.keyboard.type("cd");
  await expect.poll(() => sandbox.read("/tmp/keys")).toBe("\x1b\t\x1b[A\x03d");
  if (process.env.POLS_SCREENSHOTS)
    await phone.screenshot({ path: `${process.env.POLS_SCREENSHOTS}/terminal.png` });

  const second = await TerminalPane.open(member, sandbox.page("terminal"));
  const tabs = member.getByRole("navigation", { name: "Terminals" }).getByRole("button");
  await button(member, "New terminal").dblclick();
  await expect(tabs.nth(1)).toHaveAttribute("aria-current", "true");
  await second.run("echo second-$((6*7))");
  await expect(second.screen).toContainText("second-42");
  await link(member, "History").click();
  await expect(member).toHaveURL(sandbox.page("history"));
  await visit(member, member.url());
  await link(member, "Live").click();
  await expect(second.screen).toContainText("second-42");
  await expect(tabs).toHaveCount(2);
  await sandbox.closeTerminals();
});
