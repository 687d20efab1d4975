// An app in the console's frame.

import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { expect } from "@playwright/test";
import { check } from "../support/accessibility.ts";
import { button, heading, link, pane, region, TerminalPane, textbox, visit } from "../support/console.ts";
import { refusal, test } from "../support/fixtures.ts";
import { Sandbox } from "../support/sandbox.ts";

const APP = `
from http.server import *
class App(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("content-type", "text/html")
        self.send_header("set-cookie", "visited=yes")
        if self.path == "/guarded": self.send_header("x-frame-options", "DENY")
        self.end_headers()
        self.wfile.write(f"""<html lang=en><title>App</title><link rel=icon href=data:,><h1>At {self.path}</h1>
          <p>{self.headers.get('cookie')}</p><a href=/next>Next</a>
          <button onclick="try {{ top.location = '/away' }} catch {{ this.textContent = 'Refused' }}">Leave</button>""".encode())
ThreadingHTTPServer(("127.0.0.1", 3000), App).serve_forever()`;

test("an app is shown beside the terminal that serves it, or offered in a new tab", async ({
  member,
  server,
  allowedComplaints,
}) => {
  allowedComplaints.push(refusal(403), /Unsafe attempt to initiate navigation/);
  const sandbox = await Sandbox.create(server, "previewed");
  await sandbox.sh("cat >app.py", APP);
  const terminal = await TerminalPane.open(member, sandbox.page("terminal"));
  await pane(member, "Preview").click();
  await expect(heading(member, "No app to show yet")).toBeVisible();
  await terminal.run("python3 app.py");
  await button(member, "Preview python3 on port 3000").click();
  const app = region(member, "Preview").frameLocator("iframe");
  await expect(app.getByRole("heading")).toHaveText("At /");
  await app.getByRole("link").click();
  await expect(app.getByRole("heading")).toHaveText("At /next");
  await expect(app.getByRole("paragraph")).toHaveText("visited=yes");
  await expect(terminal.screen).toContainText("GET /next");
  await app.getByRole("button").click();
  await expect(app.getByRole("button")).toHaveText("Refused");
  await check(member);

  await textbox(member, "Path to preview").fill("guarded");
  await member.keyboard.press("Enter");
  await expect(app.getByText("does not allow other pages to show it")).toBeVisible();
  for (const way of [app.getByRole("link"), link(member, "Open in a new tab")]) {
    const [tab] = await Promise.all([member.context().waitForEvent("page"), way.click()]);
    await expect(heading(tab, "At /guarded")).toBeVisible();
    await tab.close();
  }
  await member.close();
  await server.pols(["rm", sandbox.name]);
});

test("only the console may frame a private app, and a link to one app opens it", async ({
  member,
  newBrowser,
  server,
  allowedComplaints,
}) => {
  allowedComplaints.push(refusal(401), refusal(403), /favicon\.ico|frame-ancestors|X-Frame-Options/);
  const sandbox = await Sandbox.create(server, "framed");
  await sandbox.sh("cat >app.py", APP);
  await sandbox.serve(3000, "python3 app.py");
  const url = await sandbox.publish(3000);
  await visit(member, sandbox.page());
  await expect(member.frameLocator("iframe").getByRole("heading")).toHaveText("At /");
  await member.goto(url);
  await expect(heading(member, "At /")).toBeVisible();

  // Another program on the console's own host, which is the same site to a browser.
  const other = createServer((_, response) => {
    response
      .setHeader("content-type", "text/html")
      .end(`<iframe referrerpolicy="origin" src="${url}"></iframe>`);
  }).listen(0, "127.0.0.1");
  await once(other, "listening");
  const framing = member.waitForResponse(`${new URL(url).origin}/`);
  await member.goto(`http://localhost:${(other.address() as AddressInfo).port}/`);
  expect((await framing).status()).not.toBe(200);
  await expect(member.frameLocator("iframe").getByText("At /")).toHaveCount(0);
  other.close();

  const guest = await newBrowser();
  await guest.goto(
    (await server.json<{ url: string }>("share", "new", sandbox.name, "--scope", "ports")).url,
  );
  await expect(heading(guest, "At /")).toBeVisible();
  await server.pols(["rm", sandbox.name]);
});
