import { expect } from "@playwright/test";
import { check } from "../support/accessibility.ts";
import { button, DesktopPane, TerminalPane, visit } from "../support/console.ts";
import { refusal, test } from "../support/fixtures.ts";

test("the console's pages meet WCAG 2.2 AA in both themes", async ({
  member,
  server,
  sandbox,
  allowedComplaints,
}) => {
  allowedComplaints.push(refusal(404), refusal(502));
  await sandbox.share();
  await sandbox.publish(9000);
  const ofOrg = [
    "sandboxes",
    "templates",
    "volumes",
    "vault",
    "settings",
    "sandboxes?view=wall",
    "sandboxes?search=no-such-name",
    "sandboxes/no-such-name",
    "login/cli",
    "inbox",
    "connections",
    "activity",
    "usage",
    "account",
    "system",
    "reference",
    "reference?search=no-such-route",
  ].map((path) => `${server.url}/${path}`);
  for (const url of [
    ...ofOrg,
    ...[
      "",
      "files",
      "files?path=.bashrc",
      "files?path=/missing",
      "files?find=alias",
      "changes",
      "history",
      "history?view=checkpoints",
      "history?search=no-such-step",
      "settings",
    ].map((tab) => sandbox.page(tab)),
  ]) {
    await visit(member, url);
    await check(member);
  }
  await button(member, "Share").click();
  await check(member);

  await sandbox.closeTerminals();
  await TerminalPane.open(member, `${sandbox.page()}?panes=desktop,terminal,preview,steps,details`);
  await expect(new DesktopPane(member).connection).toHaveText("Live");
  for (const panel of ["Special keys", "Clipboard", "Find"]) await button(member, panel).click();
  await check(member);
});

test("the pages that need no login meet WCAG 2.2 AA in both themes", async ({
  newBrowser,
  server,
  sandbox,
  allowedComplaints,
}) => {
  allowedComplaints.push(refusal(404), refusal(410));
  const page = await newBrowser();
  for (const path of [
    "login",
    "login/code",
    "setup",
    "invite?token=unknown",
    "reset?token=unknown",
    "view/unknown",
    "no-such-page",
  ]) {
    await visit(page, `${server.url}/${path}`);
    await check(page);
  }
  await DesktopPane.open(page, (await sandbox.share("--view-only")).url);
  await check(page);
});
