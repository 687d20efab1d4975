import { expect } from "@playwright/test";
import { colourOf, DesktopPane, heading, visit } from "../support/console.ts";
import { refusal, SERVER_AWAY, test } from "../support/fixtures.ts";
import { openStockNoVnc } from "../support/stock-novnc.ts";
import { Sandbox } from "../support/sandbox.ts";

test("a link's token is in no address, Referer, page, log or timeline", async ({
  newBrowser,
  member,
  server,
  sandbox,
}) => {
  const link = await sandbox.share();
  const token = link.url.split("/s/")[1] ?? "";
  expect(token.length).toBeGreaterThan(20);

  const holder = await newBrowser();
  const requests: Promise<string>[] = [];
  holder.on("request", (request) => {
    if (request.url() !== link.url)
      requests.push(request.headerValue("referer").then((from) => `${request.url()} ${from ?? ""}`));
  });
  holder.on("websocket", (socket) => requests.push(Promise.resolve(socket.url())));
  await DesktopPane.open(holder, link.url);
  await visit(member, `${server.url}/activity`);

  const events = await server.pols(["events", "--json"]);
  expect(events).toContain("link");
  const seen = [holder.url(), await holder.content(), await member.content(), events, server.log];
  for (const text of [...seen, ...(await Promise.all(requests))]) expect(text).not.toContain(token);
});

test("a link that is expired, unknown or not opened here says so", async ({
  newBrowser,
  server,
  sandbox,
  allowedComplaints,
}) => {
  allowedComplaints.push(refusal(401), refusal(404), refusal(410), SERVER_AWAY);
  const holder = await newBrowser();
  const link = await sandbox.share("--expires", "3s");
  await holder.goto(link.url);
  await expect(heading(holder, "This link has expired")).toBeVisible();
  expect((await holder.goto(link.url))?.status()).toBe(410);
  await expect(heading(holder, "This link has expired")).toBeVisible();

  await visit(holder, `${server.url}/s/not-a-token`);
  await expect(heading(holder, "There is no such link")).toBeVisible();

  await visit(holder, `${server.url}/view/${(await sandbox.share()).id}`);
  await expect(heading(holder, "Open the link that you were sent")).toBeVisible();
  await expect(holder.getByText(sandbox.name, { exact: true })).toHaveCount(0);
});

test("a link's page follows its sandbox through a stop and a resume", async ({
  newBrowser,
  server,
  allowedComplaints,
}) => {
  allowedComplaints.push(SERVER_AWAY, refusal(410));
  const sandbox = await Sandbox.create(server, "paused");
  const holder = await newBrowser();
  const desktop = await DesktopPane.open(holder, (await sandbox.share()).url);
  await server.pols(["stop", sandbox.name]);
  await expect(heading(holder, "This sandbox is stopped")).toBeVisible();
  await server.pols(["resume", sandbox.name]);
  await expect(desktop.connection).toHaveText("Live");
  await server.pols(["rm", sandbox.name]);
  await expect(heading(holder, "This sandbox was deleted")).toBeVisible();
  await holder.reload();
  await expect(heading(holder, "This sandbox was deleted")).toBeVisible();
});

test("Debian's stock noVNC shows and drives the desktop through /websockify", async ({
  newBrowser,
  sandbox,
}) => {
  await sandbox.xterm(String.raw`printf '\e]11;#0000ff\a'; cat >/tmp/typed`);
  const page = await newBrowser();
  const screen = await openStockNoVnc(page, await sandbox.share());
  await expect.poll(() => colourOf(screen)).toEqual([0, 0, 255]);
  await screen.click();
  await page.keyboard.type("from stock noVNC\n");
  await expect.poll(() => sandbox.read("/tmp/typed")).toBe("from stock noVNC\n");
});
