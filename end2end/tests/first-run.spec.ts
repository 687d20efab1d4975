// The way from an empty org to a live desktop and a connected agent, without a mouse.

import { devices, expect, type Locator, type Page } from "@playwright/test";
import { check } from "../support/accessibility.ts";
import {
  button,
  DesktopPane,
  heading,
  hydrated,
  link,
  logIn,
  pane,
  region,
  status,
  TerminalPane,
  textbox,
  visit,
} from "../support/console.ts";
import { test } from "../support/fixtures.ts";
import { connect, stdio } from "../support/mcp/agent.ts";
import { Sandbox } from "../support/sandbox.ts";
import { ACCOUNT, type Server } from "../support/server.ts";

interface Hands {
  press(control: Locator): Promise<void>;
  focus(field: Locator): Promise<void>;
  /** Gives the desktop the keyboard. */
  enter(desktop: DesktopPane): Promise<void>;
}

const finger: Hands = {
  press: (control) => control.tap(),
  focus: (field) => field.tap({ force: true }),
  enter: (desktop) => button(desktop.page, "On-screen keyboard").tap(),
};

async function tabTo(control: Locator): Promise<void> {
  const { keyboard } = control.page();
  await expect(control).toBeAttached();
  for (let presses = 0; presses < 150; presses++) {
    if (await control.evaluate((element) => element === document.activeElement)) return;
    const isCaptured = await control.evaluate(
      () => document.activeElement?.closest("[data-captures-keys]") != null,
    );
    await keyboard.press(isCaptured ? "Shift+Escape" : "Tab");
  }
  throw new Error(`Tab never reaches ${control.toString()}`);
}

const keys: Hands = {
  press: (control) => tabTo(control).then(() => control.page().keyboard.press("Enter")),
  focus: tabTo,
  enter: (desktop) => tabTo(textbox(desktop.page, "Desktop keyboard")),
};

async function firstRun(page: Page, server: Server, hands: Hands): Promise<void> {
  const sandbox = new Sandbox(server, "first");
  const checklist = region(page, "Get started");
  const ticks = checklist.getByRole("img", { name: "Done" });
  const type = (field: Locator, text: string) => hands.focus(field).then(() => page.keyboard.type(text));

  await visit(page, `${server.url}/login`);
  await type(page.getByLabel("Email"), ACCOUNT.email);
  await type(page.getByLabel("Password"), ACCOUNT.password);
  await hands.press(button(page, "Log in"));
  await expect(checklist).toBeVisible();
  await hydrated(page);

  await hands.press(button(checklist, "Create a sandbox"));
  await type(textbox(page.getByRole("dialog"), "Name"), sandbox.name);
  await hands.press(button(page, "Create sandbox"));
  await expect(status(page, "State")).toContainText("Running");

  await hands.press(link(page, "Open the desktop"));
  const desktop = new DesktopPane(page);
  await expect(desktop.connection).toHaveText("Live");
  await sandbox.xterm("cat >typed");
  await hands.press(button(page, "Take control"));
  await expect(status(page, "Desktop control")).toContainText("You");
  await hands.enter(desktop);
  await page.keyboard.type("By hand, 42!\n");
  await expect.poll(() => sandbox.read("typed")).toBe("By hand, 42!\n");
  await hands.press(button(page, "Hand back"));
  await expect(button(page, "Take control")).toBeVisible();

  await hands.press(pane(page, "Terminal"));
  const terminal = new TerminalPane(page);
  await expect(terminal.screen).toContainText("$");
  await hands.focus(terminal.input);
  await page.keyboard.type("echo shell-$((6*7))\n");
  await expect(terminal.screen).toContainText("shell-42");

  await hands.press(link(page, "Sandboxes").first());
  await expect(ticks).toHaveCount(1);
  await expect(textbox(checklist, "Claude Code command")).toHaveValue(/ pols mcp$/);
  const agent = await connect(stdio(server));
  await expect(checklist).toBeHidden();
  const typing = { name: "computer_type", arguments: { sandbox: sandbox.name, text: "By agent\n" } };
  // Keys that passed through the desktop took control for a moment.
  await expect.poll(async () => (await agent.callTool(typing)).isError ?? false).toBe(false);
  await agent.close();
  await expect.poll(() => sandbox.read("typed")).toContain("By agent");

  await hands.press(link(page, sandbox.name));
  await hands.press(button(page, "Share"));
  await hands.press(button(page, "Create link"));
  await expect(region(page, "At a glance")).toContainText("Desktop · view");
}

test("by keyboard alone", async ({ ownServer, newBrowser }) => {
  await firstRun(await newBrowser(), ownServer, keys);
});

test("by touch, on a phone", async ({ ownServer, newBrowser }) => {
  await firstRun(await newBrowser(devices["Pixel 7"]), ownServer, finger);
});

test("the checklist can be hidden for good", async ({ ownServer, newBrowser }) => {
  const page = await newBrowser();
  await logIn(page, ownServer);
  await hydrated(page);
  await (await connect(stdio(ownServer))).close();
  await expect(page.getByRole("img", { name: "Done" })).toHaveCount(1);
  await expect(textbox(page, "Claude Code command")).toBeVisible();
  await check(page);
  await visit(page, `${ownServer.url}/sandboxes?search=none`);
  await expect(region(page, "Get started")).toBeHidden();
  await link(page, "Show all sandboxes").click();
  await button(page, "Hide this checklist").click();
  await expect(heading(page, "No sandboxes")).toBeVisible();
  await page.reload();
  await expect(heading(page, "No sandboxes")).toBeVisible();
  await expect(region(page, "Get started")).toBeHidden();
});
