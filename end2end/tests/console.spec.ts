import { expect, type Page } from "@playwright/test";
import {
  button,
  heading,
  hydrated,
  link,
  logIn,
  region,
  status,
  textbox,
  visit,
} from "../support/console.ts";
import { refusal, SERVER_AWAY, test } from "../support/fixtures.ts";
import { Sandbox } from "../support/sandbox.ts";
import { ACCOUNT } from "../support/server.ts";

const names = (page: Page) => page.getByRole("table", { name: "Sandboxes" }).locator("td:nth-child(2) > a");
const dialog = (page: Page, name: string) => page.getByRole("dialog", { name, exact: true });

test("a sandbox is made, shared, published, stopped and deleted with JavaScript off", async ({
  newBrowser,
  server,
}) => {
  const page = await newBrowser({ javaScriptEnabled: false, reducedMotion: "reduce" });
  await page.goto(`${server.url}/sandboxes?order=name`);
  await page.getByLabel("Email").fill(ACCOUNT.email);
  await page.getByLabel("Password").fill("not the password");
  await button(page, "Log in").click();
  await expect(page.getByRole("alert")).toContainText("do not match");
  await expect(page.getByLabel("Email")).toHaveValue(ACCOUNT.email);
  expect(page.url() + (await page.content())).not.toMatch(/not.{1,3}the.{1,3}password/);
  await page.getByLabel("Password").fill(ACCOUNT.password);
  await button(page, "Log in").click();
  await expect(page).toHaveURL(`${server.url}/sandboxes?order=name`);

  const hostile = `"></script><b>&`;
  await button(page, "New sandbox").click();
  await textbox(page, "Name").fill(hostile);
  await page.getByRole("radio", { name: /^Small/ }).check();
  await button(page, "Create sandbox").click();
  await expect(page.getByRole("alert")).toContainText("lowercase");
  await expect(textbox(page, "Name")).toHaveValue(hostile);
  await expect(page.getByRole("radio", { name: /^Small/ })).toBeChecked();
  await textbox(page, "Name").fill("plain");
  await button(page, "Create sandbox").click();
  await expect(heading(page, "plain")).toBeVisible();

  const reloadUntil = (state: string) =>
    expect(async () => {
      await page.reload();
      expect(await status(page, "State").textContent()).toBe(state);
    }).toPass();
  await reloadUntil("Running");
  await button(page, "Share").click();
  await button(page, "Create link").click();
  await expect(textbox(page, "New link")).toHaveValue(/\/s\//);
  await button(page, "Done").click();
  await button(page, "Revoke").click();
  await button(page, "Revoke link").click();
  await expect(page.getByText("No links are live.")).toBeVisible();

  await page.getByRole("spinbutton", { name: "Port" }).fill("70000");
  await button(page, "Publish").click();
  await expect(page.getByRole("alert")).toContainText("1 to 65535");
  await page.getByRole("spinbutton", { name: "Port" }).fill("3000");
  await button(page, "Publish").click();
  for (const [choice, access] of [
    ["Make public", "Public"],
    ["Open to the organization", "Org"],
    ["Make private", "Private"],
  ] as const) {
    await button(page, "Access to port 3000").click();
    await button(page, choice).click();
    await expect(
      region(page, "Ports").getByRole("listitem").getByText(access, { exact: true }),
    ).toBeVisible();
  }
  await button(page, "Unpublish port 3000").click();
  await expect(region(page, "Ports").getByRole("link")).toHaveCount(0);

  await button(page, "Stop").click();
  await expect(button(page, "Resume")).toBeVisible();
  await reloadUntil("Stopped");
  await button(page, "Resume").click();
  await expect(button(page, "Stop")).toBeVisible();
  await button(page, "More actions").click();
  await button(page, "Delete").click();
  await button(dialog(page, "Delete plain?"), "Delete sandbox").click();
  await expect(page.getByText("Deleted plain.")).toBeAttached();
  await expect(page).toHaveURL(`${server.url}/sandboxes`);
});

test("each page answers with its true status", async ({ member, newBrowser, server, sandbox }) => {
  const get = (page: Page, path: string) => page.request.get(server.url + path, { maxRedirects: 0 });
  for (const path of ["/nothing", "/sandboxes/nothing", `/sandboxes/${sandbox.name}/nothing`])
    expect((await get(member, path)).status(), path).toBe(404);
  expect((await get(member, "/activity?cursor=x")).status()).toBe(400);
  expect((await get(member, "/login?next=//elsewhere.test")).headers().location).toBe("/sandboxes");
  const stranger = await get(await newBrowser(), "/activity?cursor=1");
  expect([stranger.status(), stranger.headers().location]).toEqual([
    303,
    "/login?next=%2Factivity%3Fcursor%3D1",
  ]);
});

test("the list is searched and sorted through its address, and acts on a selection", async ({
  member,
  server,
}) => {
  for (const name of ["bulk-a", "bulk-b", "bulk-c"]) await Sandbox.create(server, name);
  await visit(member, `${server.url}/sandboxes`);
  await member.keyboard.press("/");
  await member.keyboard.type("bulk-");
  await expect(names(member)).toHaveText(["bulk-c", "bulk-b", "bulk-a"]);
  await member.getByRole("combobox", { name: "Order" }).selectOption("By name");
  await expect(member).toHaveURL(/\?search=bulk-&order=name$/);
  await visit(member, member.url());
  await expect(names(member)).toHaveText(["bulk-a", "bulk-b", "bulk-c"]);

  await member.getByRole("checkbox", { name: "Select all" }).check();
  await member.getByRole("checkbox", { name: "Select bulk-b" }).uncheck();
  await button(member, "Stop").click();
  await expect(dialog(member, "Stop 2 sandboxes?")).toContainText("bulk-a, bulk-c");
  await button(member, "Stop sandboxes").click();
  await member.getByRole("combobox", { name: "Filter by state" }).selectOption("Stopped");
  await expect(names(member)).toHaveText(["bulk-a", "bulk-c"]);

  await member.getByRole("combobox", { name: "Filter by state" }).selectOption("All states");
  await expect(names(member)).toHaveCount(3);
  await member.getByRole("checkbox", { name: "Select all" }).check();
  await button(member, "Delete").click();
  await button(dialog(member, "Delete 3 sandboxes?"), "Delete sandboxes").click();
  await expect(heading(member, "No sandboxes match")).toBeVisible();
});

test("live changes leave an open dialog and what was typed alone", async ({ member, server, sandbox }) => {
  await visit(member, `${server.url}/sandboxes`);
  await member.getByRole("checkbox", { name: `Select ${sandbox.name}` }).check();
  await button(member, "New sandbox").click();
  await textbox(member, "Name").fill("half-typ");
  await Sandbox.create(server, "newcomer");
  await expect(member.locator("tbody tr").first()).toContainText(/newcomer.*Running/);
  await expect(textbox(member, "Name")).toBeFocused();
  await expect(textbox(member, "Name")).toHaveValue("half-typ");
  await member.keyboard.press("Escape");
  await expect(member.getByRole("checkbox", { checked: true })).toHaveAccessibleName(
    `Select ${sandbox.name}`,
  );

  await link(member, "newcomer").click();
  await expect(status(member, "State")).toHaveText("Running");
  await server.pols(["rm", "newcomer", "--yes"]);
  await expect(status(member, "State")).toHaveText("Deleted");
  await expect(button(member, "Share")).toHaveAccessibleDescription("It has been deleted.");
});

test("the palette finds sandboxes and runs the page's commands, and the server renders the theme", async ({
  member,
  server,
  sandbox,
}) => {
  const run = async (text: string) => {
    await member.keyboard.press("Control+k");
    await member.keyboard.type(text);
    await expect(dialog(member, "Command palette").getByRole("option", { selected: true })).toContainText(
      text,
    );
    await member.keyboard.press("Enter");
  };
  await visit(member, `${server.url}/activity`);
  await run(sandbox.name);
  await expect(heading(member, sandbox.name)).toBeVisible();
  await member.keyboard.press("Control+k");
  const chosen = dialog(member, "Command palette").getByRole("option", { selected: true });
  await expect(chosen).toHaveText("Open Live");
  await member.keyboard.type("secret");
  await expect(chosen).toHaveText("Go to Vault");
  await member.keyboard.press("Escape");
  await run("History");
  await expect(member).toHaveURL(sandbox.page("history"));
  await run("dark");
  await expect(member.locator("html")).toHaveAttribute("data-theme", "dark");
  expect(await (await member.request.get(sandbox.page())).text()).toMatch(/<html[^>]*data-theme="dark"/);
  await run("New sandbox");
  await expect(dialog(member, "New sandbox")).toBeVisible();
  await member.keyboard.press("Escape");
  await run("Invite someone");
  await expect(dialog(member, "Invite someone")).toBeVisible();
  await member.keyboard.press("Escape");

  // An action is the named sandbox's, whichever page is open.
  const other = await Sandbox.create(server, "aimed-at");
  await run(sandbox.name);
  await member.keyboard.press("Control+k");
  await member.keyboard.type("stop aimed");
  await expect(chosen).toContainText("aimed-at: stop");
  await member.keyboard.press("Enter");
  await expect.poll(() => server.json("get", other.name)).toMatchObject({ status: "stopped" });
  expect(await server.json("get", sandbox.name)).toMatchObject({ status: "running" });
  await server.pols(["rm", other.name]);
  await visit(member, `${server.url}/activity`);
  await run("aimed-at");
  await expect(status(member, "State")).toHaveText("Deleted");
});

test("a dialog forgets what was cancelled, and its error", async ({ member, sandbox, allowedComplaints }) => {
  allowedComplaints.push(refusal(400));
  await visit(member, sandbox.page("settings"));
  await button(member, "Share").click();
  await member.getByLabel("Password").fill("short");
  await button(member, "Create link").click();
  await expect(member.getByRole("alert")).toContainText("8 to 1024 characters");
  await button(member, "Cancel").click();
  await button(member, "Share").click();
  await expect(member.getByLabel("Password")).toHaveValue("");
  await expect(member.getByRole("alert")).toHaveCount(0);
});

test("addresses of earlier pages lead to where their content is now", async ({ member, server, sandbox }) => {
  for (const [earlier, now] of Object.entries({
    [sandbox.page("timeline?kind=command")]: sandbox.page("history?kind=command"),
    [sandbox.page("replay?event=1")]: sandbox.page("history?event=1"),
    [sandbox.page("changes?view=checkpoints")]: sandbox.page("history?view=checkpoints"),
    [sandbox.page("network")]: sandbox.page("settings#network"),
    [sandbox.page("workbench?path=.bashrc")]: sandbox.page("files?path=.bashrc"),
    [`${server.url}/team`]: `${server.url}/settings`,
  })) {
    expect((await member.goto(earlier))?.status(), earlier).toBe(200);
    await expect(member).toHaveURL(now);
  }
});

test("a key is shown once, and is refused once revoked", async ({ member, server }) => {
  await visit(member, `${server.url}/account`);
  await button(member, "New API key").click();
  await textbox(member, "Name").fill("nightly");
  await button(member, "Create key").click();
  const key = await textbox(member, "New API key").inputValue();
  const ask = async () =>
    (await fetch(`${server.url}/api/v1/me`, { headers: { authorization: `Bearer ${key}` } })).status;
  expect(await ask()).toBe(200);
  expect(await (await member.request.get(member.url())).text()).not.toContain(key);
  await button(member, "Revoke nightly").click();
  await button(member, "Revoke key").click();
  await expect(button(member, "Revoke nightly")).toHaveCount(0);
  await expect(textbox(member, "New API key")).toHaveCount(0);
  expect(await ask()).toBe(401);
});

test("Account follows new logins", async ({ member, newBrowser, server }) => {
  await visit(member, `${server.url}/account`);
  const logins = region(member, "Logins").getByRole("listitem");
  const before = await logins.count();
  await logIn(await newBrowser(), server);
  await expect(logins).toHaveCount(before + 1);
});

test("a page outlasts the server's restart, and returns after its login ends", async ({
  newBrowser,
  server,
  sandbox,
  allowedComplaints,
}) => {
  allowedComplaints.push(SERVER_AWAY, refusal(401));
  const page = await newBrowser();
  await logIn(page, server);
  await visit(page, sandbox.page("settings"));
  await server.stop();
  await expect(status(page, "Connection")).toContainText("Reconnecting");
  await expect(heading(page, sandbox.name)).toBeVisible();
  await server.start();
  await expect(status(page, "Connection")).toBeEmpty();

  const other = await page.context().newPage();
  await visit(other, `${server.url}/account`);
  await button(other, "Account menu").click();
  await button(other, "Log out").click();
  await expect(heading(other, "Log in")).toBeVisible();
  await expect(heading(page, "Log in")).toBeVisible();
  await hydrated(page);
  await page.getByLabel("Email").fill(ACCOUNT.email);
  await page.getByLabel("Password").fill(ACCOUNT.password);
  await button(page, "Log in").click();
  await expect(page).toHaveURL(sandbox.page("settings"));
});
