// People and an agent on one desktop, and the replay afterwards.

import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { chromium, expect, type Page } from "@playwright/test";
import { check } from "../support/accessibility.ts";
import {
  button,
  colourOf,
  DesktopPane,
  link,
  pane,
  region,
  status,
  step,
  TerminalPane,
  textbox,
  visit,
} from "../support/console.ts";
import { stdio, test } from "../support/mcp/agent.ts";
import { Sandbox } from "../support/sandbox.ts";
import { BLUE, GREEN, MAGENTA, openShop, recordedColours, YELLOW } from "../support/shop.ts";

const activity = (page: Page) => page.getByRole("group", { name: "Activity" });

test("an agent asks for help, a person logs in privately, and the replay shows it all but the password", async ({
  agent,
  allowedComplaints,
  member,
  newBrowser,
  server,
}) => {
  // noVNC logs each refusal while the entry is private.
  allowedComplaints.push(/Failed when connecting.*code: 4423/);
  const password = randomBytes(9).toString("hex");
  const shop = await openShop(server, "shop", password);
  const sandbox = shop.name;
  // Headless browsers show no notifications, so the page's own are noted instead.
  await member.addInitScript(() => {
    class Noted extends EventTarget {
      static permission = "granted";
      constructor(title: string, options: NotificationOptions) {
        super();
        sessionStorage.setItem("notified", `${title}: ${options.body ?? ""}`);
      }
    }
    Object.assign(window, { Notification: Noted });
  });
  await visit(member, `${server.url}/sandboxes`);

  const pols = await agent(stdio(server));
  const browser = await chromium.connectOverCDP(
    String((await pols.call("browser_cdp", { sandbox })).websocket_url),
  );
  const [tab] = browser.contexts().flatMap((context) => context.pages());
  if (!tab) throw new Error("the browser has no tab");
  await tab.goto("http://localhost:8080/?session=unlisted");
  const holder = await newBrowser();
  const held = await DesktopPane.open(holder, (await shop.share()).url);
  await expect.poll(() => colourOf(held.screen)).toEqual(BLUE);
  await expect(status(holder, "Desktop control")).toHaveText("The agent is driving");
  await expect(region(holder, "Desktop")).toContainText("Recorded");
  await button(holder, "Activity").click();
  await expect(activity(holder)).toContainText("go to http://localhost:8080/");

  const help = await pols.call("help_request", {
    sandbox,
    reason: "Please log in to the shop",
    wait_seconds: 1,
  });
  expect(help).toMatchObject({ status: "waiting" });
  await expect
    .poll(() => member.evaluate(() => sessionStorage.getItem("notified")))
    .toBe("An agent asks for help in shop: Please log in to the shop");
  await link(member, "Inbox 1 waiting").click();
  await link(region(member, "Help in shop"), "Open the desktop").click();
  const watched = new DesktopPane(member);
  await expect(watched.connection).toHaveText("Live");

  await expect(holder.getByRole("group", { name: "Request for help" })).toContainText(
    "Please log in to the shop",
  );
  await button(holder, "Take control").click();
  await expect(status(member, "Desktop control")).toHaveText(/^Guest \w+ has control$/);
  const click = { sandbox, x: 960, y: 560 };
  expect(await pols.refusal("computer_click", click)).toMatch(/Guest \w+ has control.*human_in_control/);
  await expect(tab.goto("about:blank")).rejects.toThrow("human_in_control");
  await check(holder);

  await button(holder, "Private entry").click();
  await expect(region(holder, "Desktop")).toContainText("The agent's commands are paused");
  await expect(region(member, "Desktop")).toContainText("is entering something in private");
  await expect.poll(() => browser.isConnected()).toBe(false);
  expect(await pols.refusal("computer_screenshot", { sandbox })).toContain("in private");
  await held.screen.click();
  await holder.keyboard.type(password);
  await expect.poll(() => colourOf(held.screen)).toEqual(MAGENTA);
  expect(await colourOf(region(member, "Desktop").locator("canvas:visible").first())).toEqual(BLUE);
  await holder.keyboard.press("Enter");
  await expect.poll(() => colourOf(held.screen)).toEqual(YELLOW);
  const answer = pols.call("help_wait", { help_id: help.id });
  await textbox(holder, "Note to the agent").fill("You are logged in");
  await button(holder, "Hand back").click();
  expect(await answer).toMatchObject({ status: "done", note: "You are logged in" });

  await expect(watched.connection).toHaveText("Live");
  await pols.result("computer_screenshot", { sandbox, max_width: 320 });
  await pols.call("computer_click", click);
  await expect(region(member, "Desktop").locator(".click-marker")).toBeVisible();
  await expect.poll(() => colourOf(watched.screen)).toEqual(GREEN);
  const command = ["sh", "-c", "xdotool getactivewindow getwindowname; until test -e go; do sleep 0.1; done"];
  const running = pols.call("sandbox_exec", { sandbox, command });
  await pane(member, "Steps").click();
  const latest = region(member, "Steps").getByRole("listitem").first();
  await expect(latest).toContainText(/getwindowname.*Ordered/s);
  await expect(latest.getByRole("img", { name: "Running" })).toBeVisible();
  await expect(activity(holder)).not.toContainText("Ordered");
  await pols.call("file_write", { sandbox, path: "go", content: "" });
  await running;
  await holder.close();
  await expect.poll(() => recordedColours(member, sandbox)).toContainEqual(GREEN);
  // Else its desktop may reconnect during the deletion, and noVNC would log the refusal.
  await visit(member, `${server.url}/sandboxes`);
  const { id } = await pols.call<{ id: string }>("sandbox_delete", { sandbox });

  await visit(member, `${server.url}/sandboxes/${id}/history?kind=takeover`);
  await expect(step(member, /./)).toContainText([
    /Handed back|Private entry ended/,
    /Handed back|Private entry ended/,
    /Private entry began/,
    /Took control/,
    /Asked for help/,
  ]);
  await member.getByRole("combobox", { name: "Filter by kind" }).selectOption("All kinds");
  await expect(step(member, "Deleted")).toBeVisible();
  await step(member, "Took control").click();
  const picture = member.getByRole("img", { name: "The desktop at this moment" });
  await expect(step(member, "Took control")).toHaveAttribute("aria-current", "true");
  await expect.poll(() => colourOf(picture)).toEqual(BLUE);
  await step(member, "Private entry began").click();
  await expect(member.getByText("Private entry. Nothing was recorded.")).toBeVisible();
  await expect(picture).toBeHidden();
  await button(member, "Play").click();
  await expect(picture).toBeVisible();
  await expect(step(member, "Deleted")).toHaveAttribute("aria-current", "true");
  await expect.poll(() => colourOf(picture)).toEqual(GREEN);
  await check(member);
  expect(await recordedColours(member, id)).toEqual(expect.arrayContaining([BLUE, YELLOW, GREEN]));
  expect(await recordedColours(member, id)).not.toContainEqual(MAGENTA);

  expect(await server.filesWith("You are logged in")).toContain("pols.db");
  expect(await server.filesWith(password)).toBe("");
  expect(server.log + (await server.pols(["events", id, "--export", "jsonl"]))).not.toMatch(
    new RegExp(`${password}|unlisted`),
  );
});

test("one person asks another for control, and a key that is down when the page loses focus comes up", async ({
  member,
  newBrowser,
  server,
}) => {
  const sandbox = await Sandbox.create(server, "pair");
  await sandbox.xterm("stty -icanon; cat >typed");
  const guest = await newBrowser();
  await DesktopPane.open(guest, (await sandbox.share()).url);
  await DesktopPane.open(member, sandbox.page("desktop"));
  await button(member, "Take control").click();
  await button(guest, "Ask for control").click();
  await new DesktopPane(guest).screen.click();
  await expect(guest.getByText(/has control, so your input is not sent/)).toBeVisible();
  await guest.keyboard.type("x");
  await member.getByRole("button", { name: /^Give control to Guest/ }).click();
  await expect(status(guest, "Desktop control")).toHaveText("You have control");

  await new DesktopPane(guest).screen.click();
  await guest.keyboard.down("Shift");
  await guest.keyboard.press("A");
  await expect.poll(() => sandbox.read("typed")).toBe("A");
  await textbox(guest, "Note to the agent").focus();
  await guest.keyboard.up("Shift");
  const shiftIsDown = "xdotool key 56; sleep 0.2; tail -c1 typed";
  await expect.poll(() => sandbox.sh(shiftIsDown)).toBe("b");

  await button(member, "Ask for control").click();
  await button(member, "Take it anyway").click();
  await button(member, "Hand back").click();
  await expect(button(member, "Take control")).toBeVisible();
  await server.pols(["computer", "type", sandbox.name, "abc"]);
  await expect.poll(() => sandbox.read("typed")).toMatch(/^AB*b+abc$/);
  await Promise.all([guest.close(), member.close()]);
  await server.pols(["rm", sandbox.name]);
});

test("handing back answers a request that came meanwhile only if the person has taken it up", async ({
  member,
  server,
}) => {
  const sandbox = await Sandbox.create(server, "asker");
  const request = member.getByRole("group", { name: "Request for help" });
  const handBack = async (note: string) => {
    await textbox(member, "Note to the agent").fill(note);
    await button(member, "Hand back").click();
    await expect(button(member, "Take control")).toBeVisible();
  };
  const ask = async (reason: string) => {
    await server.pols(["ask", sandbox.name, reason, "--no-wait"]);
    await expect(request).toContainText(reason);
  };
  await DesktopPane.open(member, sandbox.page("desktop"));
  await ask("Please log in");
  await button(member, "Take control").click();
  await expect(button(member, "Hand back")).toBeVisible();
  await expect(button(member, "Help with this")).toBeHidden();
  await ask("May I delete the database?");
  await expect(button(member, "Help with this")).toBeVisible();
  await check(member);
  await handBack("Yes, done");
  expect(await server.json("control", sandbox.name)).toMatchObject({ help: { status: "waiting" } });

  await button(member, "Take control").click();
  await expect(button(member, "Hand back")).toBeVisible();
  await ask("Please solve the puzzle");
  await button(member, "Help with this").click();
  await expect(button(member, "Help with this")).toBeHidden();
  await handBack("Solved");
  expect(await server.pols(["ask", sandbox.name, "Please solve the puzzle"])).toBe("Solved\n");
  await member.close();
  await server.pols(["rm", sandbox.name]);
});

test("a terminal replays in step, a moment has a link, and the timeline is searched and exported", async ({
  member,
  server,
}) => {
  const sandbox = await Sandbox.create(server, "typist");
  const terminal = await TerminalPane.open(member, sandbox.page("terminal"));
  await expect(region(member, "Terminal")).toContainText("Recorded");
  for (const word of ["first", "second"]) {
    await terminal.run(`clear; echo ${word}-$((6*7))`);
    await expect(terminal.screen).toContainText(`${word}-42`);
    await sandbox.sh(`sleep 1; echo after the ${word}`);
    // A step is shown with the screen of just after it.
    await member.waitForTimeout(1000);
  }
  await link(member, "History").click();
  await member.getByRole("searchbox", { name: "Search the timeline" }).fill("the first");
  await expect(step(member, /./)).toHaveText([/after the first.*~.*1\.\d s.*Exit 0/]);
  await button(member, "Export").click();
  const [download] = await Promise.all([member.waitForEvent("download"), link(member, "JSON Lines").click()]);
  expect(
    readFileSync(await download.path(), "utf8")
      .trim()
      .split("\n"),
  ).toHaveLength(2);

  await member.getByRole("searchbox", { name: "Search the timeline" }).clear();
  const replayed = member.getByRole("group", { name: "Recorded terminal" });
  await step(member, "the second").click();
  await expect(replayed).toContainText("second-42");
  await step(member, "the first").click();
  await expect(region(member, "Step").getByRole("group", { name: "Output" })).toContainText(
    "after the first",
  );
  await expect(replayed).toContainText("first-42");
  await member.context().grantPermissions(["clipboard-read", "clipboard-write"]);
  await button(member, "Copy a link to this moment").click();
  await expect(member.getByText("Copied a link to this moment.")).toBeVisible();
  await visit(member, await member.evaluate(() => navigator.clipboard.readText()));
  await expect(replayed).toContainText("first-42");
  await check(member);
  await member.getByRole("slider", { name: "Position" }).press("End");
  await expect(replayed).toContainText("second-42");

  await button(member, "Delete the recordings").click();
  await button(member, "Delete recordings").click();
  await expect(replayed).toBeHidden();
  await visit(member, `${server.url}/settings`);
  const record = member.getByRole("checkbox", { name: "Record desktops and terminals" });
  for (const on of [false, true]) {
    await record.setChecked(on);
    await button(member, "Save the recording settings").click();
    await expect.poll(() => server.json("control", sandbox.name)).toMatchObject({ recorded: on });
  }
  await server.pols(["rm", sandbox.name]);
});
