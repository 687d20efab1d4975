// Changing a sandbox in place, pausing it, its services and its labels.

import { expect } from "@playwright/test";
import { check } from "../support/accessibility.ts";
import {
  button,
  expectInEditor,
  heading,
  link,
  logIn,
  region,
  status,
  textbox,
  visit,
} from "../support/console.ts";
import { refusal, SERVER_AWAY, test } from "../support/fixtures.ts";
import { Sandbox } from "../support/sandbox.ts";

test("a sandbox is renamed, resized and given a forgotten secret while it runs", async ({
  ownServer: server,
  newBrowser,
  allowedComplaints,
}) => {
  allowedComplaints.push(refusal(400));
  const [page, other] = [await newBrowser(), await newBrowser()];
  const before = await Sandbox.create(server, "before");
  await server.pols(["vault", "set", "TOKEN"], "forgotten");
  await server.pols(["volume", "create", "cache", "--size", "32MiB"]);
  await before.sh("echo saved > note");
  for (const browser of [page, other]) await logIn(browser, server);
  await visit(other, before.page("files?path=/home/user/note"));
  await textbox(other, "File content").fill("not saved yet");
  await visit(page, before.page("settings"));

  const naming = region(page, "Name and labels");
  await textbox(naming, "Name").fill("after");
  await textbox(naming, "Labels").fill("job=42\n\n team = web ");
  await server.pols(["update", "before", "--label", "by=agent"]);
  await button(naming, "Apply").click();
  const after = new Sandbox(server, "after");
  await expect(page).toHaveURL(after.page("settings"));
  await expect(heading(page, "after")).toBeVisible();
  const state = () => server.json("get", "after");
  expect(await state()).toHaveProperty("labels", { by: "agent", job: "42", team: "web" });
  await textbox(naming, "Labels").press("ControlOrMeta+End");
  await textbox(naming, "Labels").pressSequentially("\nstage=2");
  await button(naming, "Apply").click();
  await expect.poll(state).toMatchObject({ labels: { by: "agent", stage: "2" } });
  await expect(other).toHaveURL(after.page("files?path=/home/user/note"));
  await expectInEditor(other, "not saved yet");

  const size = region(page, "Size");
  await textbox(size, "Memory").fill("3");
  await button(size, "Change size").click();
  await expect(size.getByRole("alert")).toContainText("with its unit");
  await textbox(size, "Memory").fill("3 GiB");
  await textbox(size, "Disk").fill("25GiB");
  await button(size, "Change size").click();
  await expect(page.getByText("2 vCPU · 3 GiB")).toBeVisible();

  const add = async (opener: string, fill: (dialog: ReturnType<typeof region>) => Promise<void>) => {
    await button(page, opener).click();
    const dialog = page.getByRole("dialog", { name: opener });
    await fill(dialog);
    await check(page);
    await button(dialog, "Save").click();
    await expect(dialog).toBeHidden();
  };
  await add("Set variables", (dialog) => textbox(dialog, "Environment").fill("A=one\nB=two"));
  await add("Attach secrets", (dialog) => dialog.getByRole("checkbox", { name: "TOKEN" }).check());
  await add("Attach a volume", (dialog) => textbox(dialog, "Path").fill("/mnt/kept"));
  await button(page, "Remove B").click();
  await expect.poll(() => after.sh("echo $A ${B-gone} ${#TOKEN}")).toBe("one gone 9\n");
  await expect(page.getByText("A restart is needed for the change to its disk and volumes")).toBeVisible();
  await check(page);

  const plain = await newBrowser({
    storageState: await page.context().storageState(),
    javaScriptEnabled: false,
  });
  await plain.goto(after.page("settings"));
  await textbox(region(plain, "Name and labels"), "Name").fill("last");
  await button(plain, "Apply").click();
  await expect(heading(plain, "last")).toBeVisible();
});

test("a service and a waking port make a preview, and a person's pause holds against agents", async ({
  ownServer: server,
  newBrowser,
  allowedComplaints,
}) => {
  allowedComplaints.push(SERVER_AWAY);
  const [page, stranger] = [await newBrowser(), await newBrowser()];
  const sandbox = await Sandbox.create(server, "preview");
  await sandbox.sh("mkdir site; echo '<link rel=icon href=data:,><h1>The app</h1>' > site/index.html");
  await logIn(page, server);
  await visit(page, sandbox.page("settings"));
  const [services, state] = [region(page, "Services"), status(page, "State")];
  await button(services, "Add service").click();
  const dialog = page.getByRole("dialog", { name: "Add a service" });
  await textbox(dialog, "Name").fill("web");
  await textbox(dialog, "Command").fill("sleep 3 && python3 -um http.server 3000");
  await textbox(dialog, "Folder").fill("site");
  await button(dialog, "Add service").click();
  await link(services, "Logs of web").click();
  await expect(services.getByRole("log")).toContainText("Serving HTTP");
  await expect(services.getByText("Running")).toBeVisible();

  const url = await sandbox.publish(3000, "--public");
  await visit(page, `${sandbox.page()}?panes=details`);
  const waking = button(page, "Start on a visit to port 3000");
  await waking.click();
  await expect(waking).toHaveAttribute("aria-pressed", "true");
  await check(page);
  await button(page, "Stop").click();
  await expect(state).toHaveText("Stopped");
  await stranger.goto(url);
  await expect(heading(stranger, "This app is starting")).toBeVisible();
  await expect(heading(stranger, "The app")).toBeVisible();

  await visit(page, sandbox.page("terminal"));
  await button(page, "Pause").click();
  await expect(state).toHaveText("Paused");
  await expect(page.getByText("no agent can wake it")).toBeVisible();
  await check(page);
  await expect(sandbox.sh("true")).rejects.toThrow("A person paused preview");
  await button(page, "Wake it").click();
  await expect(state).toHaveText("Running");

  await stranger.goto((await sandbox.share()).url);
  await expect(status(stranger, "Desktop connection")).toHaveText("Live");
  await server.pols(["pause", "preview"]);
  await expect(heading(stranger, "This sandbox is paused")).toBeVisible();
  await check(stranger);
  await expect(state).toHaveText("Paused");
  await button(stranger, "Wake it").click();
  await expect(status(stranger, "Desktop connection")).toHaveText("Live");
});

test("labels filter the lists, and select sandboxes for one action", async ({
  ownServer: server,
  newBrowser,
  allowedComplaints,
}) => {
  allowedComplaints.push(refusal(409));
  const page = await newBrowser();
  for (const [name, label] of Object.entries({ api: "job=42", web: "job=42", docs: "job=7" }))
    await server.pols(["new", name, "--size", "small", "--label", label, "--label", "team=shop"]);
  await server.pols(["stop", "web"]);
  await server.pols(["volume", "create", "cache", "--size", "32MiB"]);
  await server.pols(["template", "save", "docs", "base"]);
  await logIn(page, server);
  const rows = page.getByRole("checkbox", { name: /^Select (?!all)/ });
  await visit(page, `${server.url}/sandboxes`);
  await check(page);
  await textbox(page, "Filter by label").pressSequentially("team=shop, job=7");
  await expect(rows).toHaveCount(1);
  await textbox(page, "Filter by label").clear();
  await link(page, "job=42").first().click();
  await expect(rows).toHaveCount(2);

  await page.getByRole("checkbox", { name: "Select all" }).check();
  await button(page.getByRole("group", { name: "Selection" }), "Pause").click();
  await button(page, "Pause sandboxes").click();
  await expect(page.getByRole("alert")).toContainText("Paused 1 sandbox, but not web.");
  await check(page);
  await expect
    .poll(() => server.json("ls"))
    .toMatchObject([{ status: "running" }, { status: "stopped" }, { status: "paused" }]);

  await visit(page, `${server.url}/usage?label=job%3D7`);
  await expect(page.getByRole("row")).toHaveCount(2);
  await expect(link(page, "Export CSV")).toHaveAttribute("href", /label=job%3D7/);
  await check(page);
  await visit(page, `${server.url}/activity`);
  await textbox(page, "Filter by label").fill("job=7");
  await expect(link(page, "api")).toHaveCount(0);
  await expect(link(page, "docs").first()).toBeVisible();
  await check(page);
  for (const [list, name] of Object.entries({ volumes: "cache", templates: "base" })) {
    await visit(page, `${server.url}/${list}`);
    await button(page, `Labels of ${name}`).click();
    await textbox(page.getByRole("dialog"), "Labels").fill("lang=go");
    await button(page, "Save labels").click();
    await expect(link(page, "lang=go")).toBeVisible();
    await check(page);
    await textbox(page, "Filter by label").fill("lang=c");
    await expect(heading(page, "Nothing has these labels")).toBeVisible();
  }
});
