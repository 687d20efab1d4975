import { expect } from "@playwright/test";
import { DesktopPane, heading, link, TerminalPane, visit } from "../support/console.ts";
import { SERVER_AWAY, test } from "../support/fixtures.ts";
import { shiftOnHydration } from "../support/layout.ts";
import { Sandbox } from "../support/sandbox.ts";

const PART = /\/assets\/.*\/(?!frontend_bg)[^/]*\.wasm$/;

test("nothing moves when a page hydrates", async ({ server, member }) => {
  const sandbox = await Sandbox.create(server, "steady");
  await sandbox.xterm("sleep 600");
  await TerminalPane.open(member, sandbox.page("terminal"));
  const shared = await server.json<{ url: string }>("share", "new", sandbox.name, "--scope", "terminal");
  for (const url of [
    `${server.url}/sandboxes`,
    ...["", "history", "files"].map((tab) => sandbox.page(tab)),
    `${server.url}/vault`,
    shared.url,
  ])
    expect(await shiftOnHydration(member, url), url).toBe(0);
  await server.pols(["rm", sandbox.name]);
});

test("a click in the middle of hydration works, and a change made meanwhile shows after it", async ({
  server,
  member,
}) => {
  const sandbox = await Sandbox.create(server, "midway");
  // The first pause between slices never ends.
  await member.addInitScript(`window.MessageChannel = class {
    port1 = {};
    port2 = { postMessage: () => (document.body.dataset.paused = "") };
  }`);
  await member.goto(`${server.url}/sandboxes`);
  await expect(member.locator("body[data-paused]")).toBeAttached();
  await server.pols(["stop", sandbox.name]);
  const row = member.getByRole("row", { name: sandbox.name });
  await expect(row).toContainText("Running");

  await row.getByRole("checkbox").check();
  await expect(member.getByRole("group", { name: "Selection" })).toContainText("1 selected");
  await expect(row).toContainText("Stopped");
  await server.pols(["rm", sandbox.name]);
});

test("no style rule makes the browser search the whole page at each update", async ({ server, member }) => {
  await visit(member, `${server.url}/sandboxes`);
  const rules = await member.evaluate(() =>
    [...document.styleSheets].flatMap((sheet) => [...sheet.cssRules].map((rule) => rule.cssText)).join(),
  );
  expect(rules).toContain(":has(");
  expect(rules.match(/(html|:root|body|main|\.page):has\((?!>).*/g)).toBeNull();
});

test("the list loads no other page's code, and a part that fails to load is tried again", async ({
  server,
  member,
  allowedComplaints,
}) => {
  allowedComplaints.push(SERVER_AWAY, /Failed to fetch/);
  let [asked, failing] = [0, true];
  await member.route(PART, (route) => {
    asked += 1;
    return failing ? route.abort() : route.continue();
  });
  await visit(member, `${server.url}/sandboxes`);
  expect(asked).toBe(0);

  await member.evaluate(() => (document.body.dataset.firstLoad = ""));
  await link(member, "Vault").click();
  await expect.poll(() => asked).toBeGreaterThan(0);
  await expect(heading(member, "Sandboxes")).toBeVisible();
  failing = false;
  await expect(heading(member, "Vault")).toBeVisible();
  await expect(member.locator("body[data-first-load]")).toBeAttached();
});

test("a link's desktop connects once, whether noVNC or the WASM arrives first", async ({
  sandbox,
  newBrowser,
}) => {
  const { url } = await sandbox.share();
  for (const late of [/viewer-\w+\.js$/, /frontend_bg\.wasm$/]) {
    const page = await newBrowser();
    const sockets: string[] = [];
    page.on("websocket", (socket) => sockets.push(socket.url()));
    const otherSocket = page.waitForEvent("websocket");
    await page.route(late, (route) => otherSocket.then(() => route.continue()));
    await page.goto(url, { waitUntil: "commit" });
    await expect(new DesktopPane(page).connection).toHaveText("Live");
    expect(sockets.filter((address) => address.endsWith("/desktop"))).toHaveLength(1);
  }
});
