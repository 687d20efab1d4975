// What the list says of the work in each sandbox.

import { expect } from "@playwright/test";
import { check } from "../support/accessibility.ts";
import { button, DesktopPane, heading, link, logIn, region, step, visit } from "../support/console.ts";
import { test } from "../support/fixtures.ts";
import { Sandbox } from "../support/sandbox.ts";

test("a row follows its commands and changes, and what waits for a person comes first", async ({
  ownServer: server,
  newBrowser,
}) => {
  const [asker, builder] = [await Sandbox.create(server, "asker"), await Sandbox.create(server, "builder")];
  const page = await newBrowser();
  await logIn(page, server);
  await visit(page, `${server.url}/sandboxes`);
  const [rows, search] = [page.locator("tbody tr"), page.getByRole("searchbox")];
  await expect(rows).toContainText([/builder.*Idle since/, "asker"]);
  await expect(region(page, "Totals")).toContainText(/Running2 CPU.*of \d+ vCPU on this host/);

  const running = builder
    .sh("touch one two; until test -e /tmp/go; do sleep 0.1; done; exit 3 # <b>")
    .catch(() => "");
  await expect(rows.first()).toContainText(/until test -e.*# <b>.*Started/);
  await search.fill("until test");
  await expect(rows).toHaveText([/builder/]);
  await search.clear();
  await server.pols(["exec", builder.name, "--", "touch", "/tmp/go"]);
  await running;
  await expect(rows.first()).toContainText(/Idle since.*3 files/);

  await server.pols(["ask", asker.name, "Which <i>colour</i>?", "--no-wait"]);
  await expect(rows).toContainText([/asker.*Needs you.*Which <i>colour<\/i>\?/, "builder"]);
  await expect(region(page, "Totals")).toContainText("Waiting for you1");
  await check(page);
  await page.getByRole("combobox", { name: "Filter by state" }).selectOption("Needs you");
  await expect(page).toHaveURL(/status=needs_you/);
  await expect(rows).toHaveCount(1);
  await link(page, "Which <i>colour</i>?").click();
  await expect(page.getByRole("group", { name: "Request for help" })).toContainText("Which <i>colour</i>?");
  await expect(new DesktopPane(page).connection).toHaveText("Live");
  await link(page, "Files").click();
  await expect(page.getByText("Needs you: Which <i>colour</i>?")).toBeVisible();

  await visit(page, `${server.url}/sandboxes`);
  await button(page, "Actions for builder").click();
  await button(page, "Delete").click();
  await button(page, "Delete sandbox").click();
  await expect(rows).toHaveCount(1);
  await expect(async () => {
    await visit(page, `${server.url}/sandboxes?search=build`);
    await link(page, "builder").click({ timeout: 1000 });
  }).toPass();
  await expect(heading(page, "builder")).toBeVisible();
  await expect(step(page, "Exit 3")).toBeVisible();
});

test("no row moves while the pointer does", async ({ member, server, sandbox }) => {
  await visit(member, `${server.url}/sandboxes`);
  // By then the read that follows connecting is over.
  await server.pols(["update", sandbox.name, "--label", "seen=first"]);
  await link(member, "seen=first").hover();
  // The page's own events, since real ones from outside would come further apart on a busy machine.
  const moving = await member.evaluate(() =>
    window.setInterval(
      () => document.body.dispatchEvent(new PointerEvent("pointermove", { bubbles: true, movementX: 1 })),
      20,
    ),
  );
  await server.pols(["update", sandbox.name, "--label", "seen=later"]);
  await member.waitForTimeout(1000);
  expect(await link(member, "seen=later").count()).toBe(0);
  await member.evaluate((timer) => clearInterval(timer), moving);
  await expect(link(member, "seen=later")).toBeVisible();
});

test("times are in the reader's zone, from the server too", async ({
  newBrowser,
  login,
  server,
  sandbox,
}) => {
  await sandbox.sh("echo zoned");
  const page = await newBrowser({ storageState: login, timezoneId: "Asia/Kolkata" });
  await visit(page, sandbox.page("history"));
  const time = step(page, "echo zoned").locator("time");
  const at = new Date((await time.getAttribute("datetime")) ?? "");
  const local = at.toLocaleTimeString("en-GB", { timeZone: "Asia/Kolkata" });
  await expect(time).toHaveText(local);
  await expect(page.getByRole("slider", { name: "Position" })).toHaveAttribute(
    "aria-valuetext",
    /UTC\+5:30$/,
  );
  expect(await (await page.request.get(sandbox.page("history"))).text()).toContain(`>${local}<`);

  await visit(page, `${server.url}/activity?search=${sandbox.name.slice(0, -1)}`);
  await expect(page.getByRole("list", { name: "Events" })).toContainText("echo zoned");
});
