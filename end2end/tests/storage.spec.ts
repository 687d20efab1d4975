import { readFileSync } from "node:fs";
import { expect } from "@playwright/test";
import { check } from "../support/accessibility.ts";
import { button, heading, link, status, textbox, visit } from "../support/console.ts";
import { refusal, test } from "../support/fixtures.ts";
import { Sandbox } from "../support/sandbox.ts";

test("what the create form asks for reaches the sandbox, its fork and a sandbox from its template", async ({
  member,
  server,
  allowedComplaints,
}) => {
  allowedComplaints.push(refusal(400));
  await visit(member, `${server.url}/volumes`);
  await button(member, "New volume").click();
  await textbox(member, "Name").fill("cache");
  await member.getByRole("spinbutton", { name: "Size in GiB" }).fill("1");
  await button(member, "Create volume").click();
  await expect(member.getByRole("row", { name: /cache/ })).toContainText("of 1 GiB");

  await link(member, "Sandboxes").click();
  await button(member, "New sandbox").click();
  await textbox(member, "Name").fill("source");
  await member.getByText("Secrets, network, volumes and limits").click();
  await textbox(member, "Environment").fill("GREETING=a=b c\nno equals sign");
  await member.getByRole("checkbox", { name: "cache" }).check();
  await textbox(member, "Path of cache").fill("/mnt/shared");
  await member.getByRole("combobox", { name: "Maximum life" }).selectOption("8 h");
  await member.getByRole("combobox", { name: "Pause when idle for" }).selectOption("1 h");
  await textbox(member, "Labels").fill("job=42");
  await textbox(member, "Memory").fill("6 GiB");
  await check(member);
  await button(member, "Create sandbox").click();
  await expect(member.getByRole("alert")).toContainText("Line 2");
  await textbox(member, "Environment").fill("GREETING=a=b c");
  await button(member, "Create sandbox").click();
  await expect(status(member, "State")).toHaveText("Running");
  await expect(member.getByText("Stops in 8 h")).toBeVisible();
  await new Sandbox(server, "source").sh('echo "$GREETING" >~/note; mountpoint /mnt/shared');

  await link(member, "Settings").click();
  await member.getByRole("combobox", { name: "Maximum life" }).selectOption("Off");
  await member.getByRole("combobox", { name: "Stop when idle for" }).selectOption("30 min");
  await button(member, "Save").click();
  await expect(member.getByText("Stops in")).toHaveCount(0);
  expect(await server.json("get", "source")).toMatchObject({
    labels: { job: "42" },
    memory_bytes: 6 * 2 ** 30,
    idle_pause_seconds: 3600,
    idle_stop_seconds: 1800,
    max_life_seconds: null,
  });

  await button(member, "More actions").click();
  await button(member, "Save as template").click();
  await textbox(member.getByRole("dialog"), "Name").fill("golden");
  await check(member);
  await button(member, "Save template").click();
  await expect(member.getByText("Saved the template golden.")).toBeVisible();
  await button(member, "More actions").click();
  await button(member, "Fork").click();
  await textbox(member.getByRole("dialog"), "Name").fill("twin");
  await button(member, "Fork sandbox").click();
  await expect(heading(member, "twin")).toBeVisible();
  await expect(member.getByText("Forked from source")).toBeVisible();
  await expect(status(member, "State")).toHaveText("Running");

  await link(member, "Templates").click();
  await link(member, "New sandbox from golden").click();
  await expect(member.getByRole("radio")).toHaveCount(4);
  await expect(member.getByRole("radio", { name: /The template's.*6 GiB/ })).toBeChecked();
  await expect(member.getByText("Secrets, network, volumes and limits")).toBeVisible();
  await textbox(member, "Name").fill("child");
  await button(member, "Create sandbox").click();
  await expect(member.getByText("From the template golden")).toBeVisible();
  await expect(status(member, "State")).toHaveText("Running");
  for (const name of ["twin", "child"])
    expect(await new Sandbox(server, name).read("~/note")).toBe("a=b c\n");

  await link(member, "Templates").click();
  await expect(member.getByRole("cell", { name: "Private", exact: true })).toBeVisible();
  await button(member, "Share golden").click();
  await button(member, "Share template").click();
  await expect(member.getByRole("cell", { name: "All members" })).toBeVisible();
  await check(member);
  await button(member, "Delete golden").click();
  await button(member, "Delete template").click();
  await expect(heading(member, "No templates yet")).toBeVisible();
  await link(member, "Volumes").click();
  await expect(button(member, "Delete cache")).toHaveAccessibleDescription(/sandboxes that have it/);
  for (const name of ["source", "twin", "child"]) await server.pols(["rm", name, "--yes"]);
  await button(member, "Delete cache").click();
  await button(member, "Delete volume").click();
  await expect(heading(member, "No volumes yet")).toBeVisible();
});

test("the month's usage is listed and exported", async ({ member, server, sandbox }) => {
  await visit(member, `${server.url}/usage`);
  await expect(link(member.getByRole("table"), sandbox.name)).toBeVisible();
  const download = member.waitForEvent("download");
  await link(member, "Export CSV").click();
  expect(readFileSync(await (await download).path(), "utf8")).toContain(sandbox.name);
  await visit(member, `${server.url}/usage?month=2001-01`);
  await link(member, "Previous month").click();
  await expect(member.getByText("December 2000")).toBeVisible();
  await expect(heading(member, "Nothing ran in this month")).toBeVisible();
});
