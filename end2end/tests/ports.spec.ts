import { execFileSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { resolve } from "node:path";
import { expect } from "@playwright/test";
import { heading } from "../support/console.ts";
import { refusal, test } from "../support/fixtures.ts";

const ROOT = resolve(import.meta.dirname, "../..");

/** The folders of an installed npm package and of all that it needs on this machine. */
function packageFolders(name: string, found = new Set<string>(), parent = "."): Set<string> {
  const folder = [`${parent}/node_modules/${name}`, `./node_modules/${name}`].find((path) =>
    existsSync(resolve(ROOT, path)),
  );
  if (!folder || found.has(folder)) return found;
  found.add(folder);
  const manifest = JSON.parse(readFileSync(resolve(ROOT, folder, "package.json"), "utf8")) as Record<
    string,
    object
  >;
  for (const needed in { ...manifest.dependencies, ...manifest.optionalDependencies })
    packageFolders(needed, found, folder);
  return found;
}

test("Vite's hot reload works through a private port", async ({ member, sandbox, allowedComplaints }) => {
  allowedComplaints.push(/favicon\.ico/);
  const archive = execFileSync("tar", ["-cC", ROOT, ...packageFolders("vite")], { maxBuffer: 1 << 30 });
  await sandbox.sh("mkdir -p vite && tar -xC vite", archive);
  const greet = (text: string) =>
    sandbox.sh(
      "cat >vite/main.js",
      `document.querySelector("h1").textContent = "${text}"; import.meta.hot.accept();`,
    );
  await sandbox.sh(
    "cat >vite/index.html",
    '<h1></h1><input aria-label="Draft"><script type="module" src="/main.js"></script>',
  );
  await greet("Before the edit");
  await sandbox.serve(5173, "cd vite && node node_modules/vite/bin/vite.js");

  // Vite takes a socket only with its subprotocol, and with the token in its query.
  const connected = member.waitForEvent("console", (message) => message.text() === "[vite] connected.");
  const socket = member.waitForEvent("websocket");
  const url = new URL(await sandbox.publish(5173));
  await member.goto(`${url.origin}/?kept=a%20b`);
  await expect(heading(member, "Before the edit")).toBeVisible();
  await expect(member).toHaveURL(`${url.origin}/?kept=a%20b`);
  await connected;
  expect((await socket).url()).toContain(`ws://${url.host}/?token=`);

  await member.getByRole("textbox", { name: "Draft" }).fill("not reloaded");
  await greet("After the edit");
  await expect(heading(member, "After the edit")).toBeVisible();
  await expect(member.getByRole("textbox", { name: "Draft" })).toHaveValue("not reloaded");
  await member.close();
  await sandbox.sh("pkill -x node");
});

const ECHO_APP = `
import http.server
class Echo(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.send_header("Set-Cookie", "app=mine")
        self.end_headers()
        self.wfile.write(f"<pre>{self.path}\\n{self.headers}</pre>".encode())
http.server.ThreadingHTTPServer(("127.0.0.1", 8000), Echo).serve_forever()
`;

test("an app sees its own cookies and none of pols's, and cannot post to the console", async ({
  member,
  server,
  sandbox,
  allowedComplaints,
}) => {
  allowedComplaints.push(refusal(403));
  await member.goto(`${sandbox.page()}?panes=details`);
  const stop = await member
    .getByRole("button", { name: "Stop" })
    .evaluate((button: HTMLButtonElement) => button.form?.outerHTML);
  expect(stop).toContain('action="/fn/');

  await sandbox.sh("cat >echo.py", ECHO_APP);
  await sandbox.serve(8000, "python3 echo.py");
  const url = await sandbox.publish(8000);
  await member.goto(url);
  const first = await member.locator("pre").innerText();
  expect(first).toContain(`host: ${new URL(url).host}`);
  await member.goto(sandbox.page());
  await member.getByRole("button", { name: "Host header of port 8000" }).click();
  await member.getByRole("button", { name: "Host header: localhost" }).click();
  await expect(member.getByText("Host header of port 8000: localhost.")).toBeVisible();
  await member.goto(url);
  await expect(member.locator("pre")).toContainText("host: localhost:8000");
  await member.reload();
  const second = await member.locator("pre").innerText();
  expect(second).toMatch(/^cookie: app=mine$/im);
  const ours = (await member.context().cookies()).filter(({ name }) => name !== "app");
  expect(ours.length, "the login and the port's own cookie").toBeGreaterThanOrEqual(2);
  for (const { name, value } of ours) {
    // The zone's value is a short number, which any header may hold.
    for (const secret of name === "pols_zone" ? [name] : [name, value])
      expect(first + second).not.toContain(secret);
  }

  // The console's own Stop form, posted from the app's page.
  const answer = member.waitForResponse((response) => response.request().method() === "POST");
  await member.evaluate(
    (form) => {
      document.body.innerHTML = form;
      document.forms[0]?.submit();
    },
    stop?.replace('action="', `action="${server.url}`) ?? "",
  );
  expect((await answer).status()).toBe(403);
  expect(await server.json("get", sandbox.name)).toMatchObject({ desired_state: "running" });
});
