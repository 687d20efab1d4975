// What the console shows to someone who only watches, and what it tells whoever lets them.

import { expect } from "@playwright/test";
import { check } from "../support/accessibility.ts";
import { button, entry, link, region, step, textbox, visit } from "../support/console.ts";
import { refusal, test } from "../support/fixtures.ts";
import { Sandbox } from "../support/sandbox.ts";

test("a watch link opens the ports that were picked, and says why a file is withheld", async ({
  allowedComplaints,
  member,
  newBrowser,
  server,
}) => {
  allowedComplaints.push(refusal(403));
  const sandbox = await Sandbox.create(server, "watched");
  await sandbox.sh("mkdir app; touch app/.env app/main.py");
  for (const port of [3000, 8888]) await sandbox.publish(port);
  await visit(member, sandbox.page());
  await button(member, "Share").click();
  const dialog = member.getByRole("dialog");
  await expect(dialog.getByText("cannot be filtered")).toBeVisible();
  for (const name of ["Files", "Ports"]) await dialog.getByRole("checkbox", { name, exact: true }).check();
  await dialog.getByRole("checkbox", { name: "Port 8888" }).uncheck();
  await check(member);
  await button(member, "Create link").click();
  const guest = await newBrowser();
  await visit(guest, await textbox(member, "New link").inputValue());
  await button(member, "Done").click();

  await link(guest, "Ports").click();
  await expect(region(guest, "Ports").getByRole("link")).toHaveText(["Open port 3000"]);
  await button(member, "Pick ports").click();
  await dialog.getByRole("checkbox", { name: "Port 8888" }).check();
  await button(member, "Save ports").click();
  await expect(region(member, "Shared links")).toContainText("Ports (3000, 8888)");
  await button(member, "Access to port 3000").click();
  await check(member);
  await expect(region(guest, "Ports").getByRole("link")).toHaveCount(2);

  await link(guest, "Files").click();
  await entry(guest, "app").click();
  await expect(guest.getByText("1 entry is not shown")).toBeVisible();
  await expect(guest.getByRole("table", { name: "Files" })).not.toContainText(".env");
  await check(guest);
  await guest.goto(`${guest.url()}/.env`);
  await expect(guest.getByText(".env is withheld from watchers because")).toBeVisible();
  await guest.close();
  await server.pols(["rm", sandbox.name]);
});

test("History shows a command whole, and an admin redacts it", async ({ member, server }) => {
  const sandbox = await Sandbox.create(server, "redacted");
  const script = `echo one # harmless\n${"true\n".repeat(8)}echo open sesame`;
  await server.pols(
    ["exec", sandbox.name, "--cwd", "/etc", "--", "bash", "-c", `${script}; cat >/dev/null`],
    "piped in",
  );
  await visit(member, sandbox.page("history?kind=command"));
  await expect(step(member, /./)).toHaveText([/echo one.*\/etc.*Exit 0/]);
  const shown = region(member, "Step");
  await expect(shown).toContainText(/In \/etc · .*s · 8 B on stdin/);
  expect(await shown.innerText()).toMatch(/harmless\ntrue\n.*echo open sesame.*piped in/s);
  await check(member);

  await shown.getByRole("button", { name: /^Redact event/ }).click();
  await button(member, "Redact").click();
  await expect(step(member, "Redacted")).toBeVisible();
  await expect(member.getByRole("main")).not.toContainText(/sesame|piped in/);
  await server.pols(["rm", sandbox.name]);
});
