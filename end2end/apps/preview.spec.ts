// A front end and its API in the console's frame, where they are on another site than the address bar.

import { expect } from "@playwright/test";
import { visit } from "../support/console.ts";
import { test } from "./fixtures.ts";

const APP = `
import sys
from http.server import *
class App(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("content-type", "text/html")
        self.send_header("set-cookie", f"port={sys.argv[1]}")
        self.send_header("access-control-allow-origin", self.headers.get("origin", "*"))
        self.send_header("access-control-allow-credentials", "true")
        self.end_headers()
        self.wfile.write(f"<h1>{sys.argv[1]} with {self.headers.get('cookie')}</h1>".encode())
ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), App).serve_forever()`;

test("a previewed page calls another private port, which keeps its cookies", async ({
  member,
  sandbox,
  start,
  publish,
}) => {
  await sandbox.sh("cat >previewed.py", APP);
  for (const port of [3000, 8000]) await start(port, `python3 previewed.py ${port}`);
  await publish(3000, "private");
  const api = await publish(8000, "private");
  await visit(member, `${sandbox.page()}?panes=preview`);
  const heading = member.frameLocator("iframe").getByRole("heading");
  await expect(heading).toContainText("3000");
  const call = () =>
    heading.evaluate(async (_, url) => (await fetch(url, { credentials: "include" })).text(), api);
  expect([await call(), await call()]).toEqual(["<h1>8000 with None</h1>", "<h1>8000 with port=8000</h1>"]);
  await member.close();
});
