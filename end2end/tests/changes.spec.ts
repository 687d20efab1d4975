import { readFile } from "node:fs/promises";
import { expect, type Page } from "@playwright/test";
import { check } from "../support/accessibility.ts";
import { button, link, logIn, region, status, step, textbox, visit } from "../support/console.ts";
import { refusal, test } from "../support/fixtures.ts";
import { Sandbox } from "../support/sandbox.ts";

const PROJECT = String.raw`mkdir -p shop/src/api shop/node_modules/left-pad; cd shop
  echo '{"name":"left-pad","version":"1.3.0"}' >node_modules/left-pad/package.json
  printf '"""Prices of a cart."""\n\nTAX = 0.2\n\n\ndef total(items):\n    # Cents, to keep sums exact.\n    return sum(item.price for item in items)\n' >src/cart.py
  printf 'export const port = 3000;\n' >src/api/server.ts; echo 'Old notes' >NOTES.md`;
const EDIT = `cd shop; sed -i 's/return sum(\\(.*\\))/return round(sum(\\1) * (1 + TAX))/' src/cart.py; rm NOTES.md`;

const file = (page: Page, path: string) => page.getByRole("article", { name: path, exact: true });
const dialog = (page: Page) => page.getByRole("dialog");

test("changes follow the agent, and a file is reverted and a patch downloaded", async ({
  member,
  server,
}) => {
  const sandbox = await Sandbox.create(server, "changing");
  await visit(member, sandbox.page("changes"));
  await sandbox.sh(PROJECT);
  await expect(file(member, "~/shop/src/cart.py").locator("ins .hljs-keyword").first()).toHaveText("def");
  await expect(member.getByRole("list", { name: "Folded changes" })).toContainText("+left-pad 1.3.0");

  await button(member, "Take a checkpoint").click();
  await textbox(dialog(member), "Name").fill("start");
  await button(member, "Take checkpoint").click();
  const from = member.getByLabel("Compare from");
  await from.selectOption({ label: await from.locator("option", { hasText: "From: start" }).innerText() });
  await expect(member.getByText("No changes")).toBeVisible();
  await check(member);
  await sandbox.sh(`${EDIT}; mv src/api src/http`);
  await sandbox.sh(`printf '<img src=x data-planted>\u202e\n' >'shop/<b data-planted>.html'`);
  await expect(file(member, "~/shop/src/cart.py").locator("del")).toContainText("return sum(item.price");
  await expect(file(member, "~/shop/<b data-planted>.html")).toContainText(
    "<img src=x data-planted><U+202E>",
  );
  await expect(member.locator("[data-planted]")).toHaveCount(0);
  await check(member);

  await button(member, "Download a patch").click();
  const download = member.waitForEvent("download");
  await link(member, "For git apply in ~/shop").click();
  const patch = await readFile(await (await download).path());
  expect(await sandbox.sh("cd shop; git apply --reverse --check && echo fits", patch)).toBe("fits\n");

  for (const path of ["~/shop/NOTES.md", "~/shop/src/http/server.ts"]) {
    await link(member, `Revert ${path}`).click();
    await expect(dialog(member)).toContainText("start");
    await button(dialog(member), "Revert").click();
    await expect(file(member, path)).toHaveCount(0);
  }
  expect(await sandbox.sh("cd shop; cat NOTES.md; find src -name '*.ts'; grep -c round src/cart.py")).toBe(
    "Old notes\nsrc/api/server.ts\n1\n",
  );
  await expect(member).not.toHaveURL(/revert/);

  await from.selectOption("");
  await member.getByRole("listitem").filter({ hasText: "Dependencies" }).getByRole("link").click();
  await expect(file(member, "~/shop/node_modules/left-pad/package.json")).toBeVisible();
  await textbox(member, "Only in this folder").fill("absent");
  await expect(member.getByText("Neither state of the disk has")).toBeVisible();
  await check(member);

  await link(member, "History").click();
  await member.getByRole("link", { name: /^Checkpoints/ }).click();
  await expect(region(member, "Checkpoints")).toContainText("Before a restore");
  await check(member);
  await button(member, "More actions for start").click();
  await link(member, "Delete").click();
  await button(member, "Delete checkpoint").click();
  await expect(button(member, "More actions for start")).toHaveCount(0);
  await server.pols(["rm", sandbox.name]);
});

for (const javaScriptEnabled of [true, false]) {
  test(`a step leads to its diff, a fork and a restore, with JavaScript ${javaScriptEnabled ? "on" : "off"}`, async ({
    newBrowser,
    login,
    server,
  }) => {
    const sandbox = await Sandbox.create(server, "stepping");
    for (const script of ["echo one >note", "echo two >note"]) {
      await sandbox.sh(script);
      await expect.poll(() => server.pols(["checkpoint", "ls", sandbox.name])).toContain(script);
    }
    const page = await newBrowser({ storageState: login, javaScriptEnabled });
    const act = async (script: string, action: string) => {
      await (javaScriptEnabled ? visit(page, sandbox.page("history")) : page.goto(sandbox.page("history")));
      await step(page, script).click();
      await expect(region(page, "Step")).toContainText(script);
      if (javaScriptEnabled && action === "Diff") {
        await expect(region(page, "Step").locator("del, ins")).toHaveText(["one", "two"]);
        await check(page);
      }
      await link(region(page, "Step"), action).click();
    };
    await act("echo two", "Diff");
    await expect(page).toHaveURL(/changes/);
    await expect(file(page, "~/note").locator("del, ins")).toHaveText(["one", "two"]);

    await act("echo one", "Fork from here");
    await textbox(dialog(page), "Name").fill("again");
    await dialog(page).getByLabel("Copies").fill("2");
    if (javaScriptEnabled) await check(page);
    await button(dialog(page), "Fork sandbox").click();
    await expect(link(page, "again-2")).toBeVisible();
    await expect.poll(() => new Sandbox(server, "again-2").read("note").catch(() => "")).toBe("one\n");

    await act("echo one", "Restore to here");
    await expect(dialog(page)).toContainText("Memory is not restored");
    if (javaScriptEnabled) await check(page);
    await button(dialog(page), "Restore sandbox").click();
    await expect(page.getByText("Restored stepping.")).toBeVisible();
    await expect(dialog(page)).toBeHidden();
    await expect.poll(() => sandbox.read("note").catch(() => "")).toBe("one\n");

    if (javaScriptEnabled) {
      await visit(page, `${server.url}/activity?search=${encodeURIComponent("echo two >note")}`);
      await link(page, "Restore to here").first().click();
      await expect(dialog(page)).toContainText("echo two");
      await button(dialog(page), "Cancel").click();
      await expect(page).not.toHaveURL(/restore/);
      await expect(status(page, "State")).toHaveText("Running");
    }
    await server.pols(["rm", sandbox.name, "again-1", "again-2"]);
  });
}

test("what is open in a step's row stays open when its checkpoint changes", async ({ member, server }) => {
  const sandbox = await Sandbox.create(server, "unfolded");
  for (const script of ["echo one | tee note", "echo two | tee note"]) {
    await sandbox.sh(script);
    await expect.poll(() => server.pols(["checkpoint", "ls", sandbox.name])).toContain(script);
  }
  await visit(member, `${server.url}/activity?search=unfolded`);
  const row = member.getByRole("listitem").filter({ hasText: /Command ended.*echo one/ });
  await row.locator("summary").click();
  const diff = new URL((await link(row, "Diff").getAttribute("href")) ?? "", server.url);

  await server.pols(["checkpoint", "rm", sandbox.name, diff.searchParams.get("to") ?? ""]);
  await expect(row).toContainText("2 steps share this checkpoint");
  await expect(row.getByText("one", { exact: true })).toBeVisible();
  await expect(row.locator("summary")).toBeFocused();
  await server.pols(["rm", sandbox.name]);
});

test("only a link with the scope shows changes, and as a watcher sees them", async ({
  newBrowser,
  server,
  allowedComplaints,
}) => {
  allowedComplaints.push(refusal(403));
  const sandbox = await Sandbox.create(server, "reviewed");
  const share = (scope: string) =>
    server.json<{ id: string; url: string }>("share", "new", sandbox.name, "--scope", scope);
  const page = await newBrowser();
  const others = await share("files,timeline");
  await visit(page, others.url);
  await expect(link(page, "Changes")).toHaveCount(0);
  expect((await page.request.get(`${server.url}/patches/${sandbox.name}?link=${others.id}`)).status()).toBe(
    403,
  );

  await visit(page, (await share("changes")).url);
  await sandbox.sh(`${PROJECT}; echo TOKEN=hush >.env`);
  await expect(file(page, "~/shop/src/cart.py")).toContainText("def total");
  await expect(page.getByRole("main")).toContainText("Hidden from those who only watch: 1");
  await expect(page.getByRole("main")).not.toContainText(/hush|Revert/);
  await check(page);
  await page.close();
  await server.pols(["rm", sandbox.name]);
});

test("a command that waits for approval is rehearsed, and the card says when that is out of date", async ({
  ownServer: server,
  newBrowser,
}) => {
  const page = await newBrowser();
  await logIn(page, server);
  const sandbox = await Sandbox.create(server, "careful");
  await sandbox.sh(PROJECT);
  const rules = { rules: "ask command rm *", wait: "600" };
  await page.request.post(`${server.url}/fn/set_org_rules`, { form: rules, headers: { origin: server.url } });
  const waiting = server.pols(["exec", sandbox.name, "--", "rm", "-rv", "shop/src"]);

  await visit(page, `${server.url}/inbox`);
  const rehearsal = page.getByRole("group", { name: "Rehearsal" });
  await button(rehearsal, "Rehearse").click();
  await expect(rehearsal).toContainText("removed 'shop/src/cart.py'");
  await expect(rehearsal).toContainText("Exit 0");
  await expect(file(page, "~/shop/src/cart.py").getByRole("img")).toHaveAccessibleName("Deleted");
  await expect(file(page, "~/shop/src/cart.py")).toContainText("def total");
  await expect(rehearsal).not.toContainText("has changed since");
  expect(await sandbox.sh("touch shop/src/later; ls shop/src")).toBe("api\ncart.py\nlater\n");
  await expect(rehearsal).toContainText("The sandbox has changed since this rehearsal");
  await check(page);
  await button(page, "Approve once").click();
  expect(await waiting).toContain("removed 'shop/src/later'");
});

test("many changed files come a page at a time, and all are counted", async ({ member, server }) => {
  const sandbox = await Sandbox.create(server, "crowded");
  await sandbox.sh("mkdir many; for number in {101..305}; do echo line >many/$number; done");
  await visit(member, sandbox.page("changes"));
  await expect(member.getByRole("main")).toContainText("205 changed files");
  await expect(member.locator("article")).toHaveCount(200);
  await link(member, "Next page").click();
  await expect(member.locator("article h3")).toHaveText(
    [301, 302, 303, 304, 305].map((name) => `~/many/${name}`),
  );
  await expect(link(member, "Next page")).toHaveCount(0);
  await check(member);
  await server.pols(["rm", sandbox.name]);
});
