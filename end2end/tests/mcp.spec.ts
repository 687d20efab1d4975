import { readFileSync } from "node:fs";
import type { CallToolResult, Client } from "@modelcontextprotocol/client";
import { chromium, expect } from "@playwright/test";
import {
  api,
  connect,
  http,
  PATIENT,
  pictureOf,
  pngSize,
  stdio,
  test,
  textOf,
} from "../support/mcp/agent.ts";
import * as tours from "../support/mcp/tours.ts";
import type { Sandbox } from "../support/sandbox.ts";

const TRANSPORTS = Object.entries({ stdio, http });

/** These run beside the other tests, and the last test collects them. */
const longCalls: { client: Client; progress: number[]; result: Promise<CallToolResult> }[] = [];

test.beforeAll(async ({ server, sandbox }) => {
  for (const [, target] of TRANSPORTS) {
    const [client, progress] = [await connect(target(server)), [] as number[]];
    const command = ["sh", "-c", "sleep 75; echo rested"];
    const result = client.callTool(
      { name: "sandbox_exec", arguments: { sandbox: sandbox.name, command } },
      // With its usual timeout of a minute, the client waits only because progress comes.
      { resetTimeoutOnProgress: true, onprogress: (report) => progress.push(report.progress) },
    );
    result.catch(() => undefined);
    longCalls.push({ client, progress, result });
  }
});

test.afterAll(() => Promise.all(longCalls.splice(0).map(({ client }) => client.close())));

for (const [transport, target] of TRANSPORTS) {
  test(`over ${transport}, other calls answer while one runs, and cancelling ends its whole process tree`, async ({
    server,
    sandbox,
  }) => {
    const [client, cancel] = [await connect(target(server)), new AbortController()];
    const command = ["bash", "-c", "setsid sleep 4001 & (sleep 4002 &); sleep 4003"];
    const call = { name: "sandbox_exec", arguments: { sandbox: sandbox.name, command } };
    const running = client.callTool(call, { ...PATIENT, signal: cancel.signal });
    const sleepers = () => sandbox.sh("pgrep -cf '^sleep 400[123]' || true");
    await expect.poll(sleepers).toBe("3\n");
    expect(JSON.stringify(await client.callTool({ name: "sandbox_list" }))).toContain(sandbox.name);
    cancel.abort();
    await expect(running).rejects.toThrow();
    await expect.poll(sleepers).toBe("0\n");
    await client.close();
  });

  for (const sdk of ["TypeScript", "Python"] as const)
    for (const toolset of ["pols", "microsandbox", "embedenv"] as const)
      test(`the ${sdk} client uses every ${toolset} tool over ${transport}`, async ({
        agent,
        server,
        sandbox,
      }) => {
        const name = `${toolset}-${sdk.toLowerCase()}-${transport}`;
        await tours[toolset](await agent(target(server, toolset), sdk), name, sandbox);
      });
}

test("the REST API and the tools publish the words that the wire has", async ({ agent, server }) => {
  const sizes = { enum: ["small", "default", "large", "xlarge"] };
  const document: unknown = await (await api(server, "GET", "/openapi.json")).json();
  expect(document).toMatchObject({ components: { schemas: { Size: sizes } } });
  expect((await agent(stdio(server))).tools[0]?.inputSchema).toMatchObject({ properties: { size: sizes } });
});

test("each tool tells the client what it may do", async ({ agent, server }) => {
  const { tools } = await agent(stdio(server));
  const hinted = (hint: "readOnlyHint" | "destructiveHint" | "openWorldHint") =>
    tools.flatMap((tool) => (tool.annotations?.[hint] ? [tool.name] : []));
  const input = ["click", "double_click", "drag", "type", "key", "scroll", "actions"].map(
    (name) => `computer_${name}`,
  );
  expect(hinted("openWorldHint")).toEqual([
    "sandbox_exec",
    "command_start",
    "service_add",
    "port_publish",
    ...input,
  ]);
  expect(hinted("destructiveHint")).toEqual([
    ...["sandbox_stop", "sandbox_delete", "sandbox_update", "sandbox_restore"],
    ...["sandbox_exec", "command_start", "command_kill"],
    ...["service_add", "service_restart", "service_remove", "port_publish", "file_write"],
    ...input,
  ]);
  expect(hinted("readOnlyHint")).toEqual([
    ...["sandbox_list", "sandbox_get", "sandbox_stats", "org_stats", "vault_list"],
    ...["checkpoint_list", "sandbox_diff"],
    ...["command_poll", "service_list", "service_logs", "port_list"],
    ...["file_read", "computer_screenshot", "help_wait", "control_wait"],
  ]);
});

test("an agent clones a repository into a new sandbox, reads its README and stops it", async ({
  agent,
  server,
}) => {
  const pols = await agent(stdio(server));
  const sh = (script: string) =>
    pols.call("sandbox_exec", { sandbox: "demo", command: ["bash", "-lc", script] });
  await pols.call("sandbox_create", { name: "demo", size: "small" });
  const fixture = await sh(`set -e; git init -q /tmp/git/Hello-World; cd /tmp/git/Hello-World
    echo 'Hello World!' >README; git add README; git -c user.name=Test -c user.email=test@example.test commit -qm Start
    git daemon --detach --export-all --base-path=/tmp/git --listen=127.0.0.1
    until ss -Hltn sport = :9418 | grep -q .; do sleep 0.1; done`);
  expect(fixture).toMatchObject({ exit_code: 0 });
  expect(await sh("git clone git://127.0.0.1/Hello-World")).toMatchObject({ exit_code: 0 });
  const readme = await pols.call("file_read", { sandbox: "demo", path: "/home/user/Hello-World/README" });
  expect(readme).toMatchObject({ content: "Hello World!\n", encoding: "utf-8" });
  expect(await pols.call("sandbox_stop", { sandbox: "demo" })).toMatchObject({ status: "stopped" });
});

test("a bad argument is a tool error that says how to correct it", async ({
  agent,
  server,
  sandbox: { name },
}) => {
  const pols = await agent(stdio(server));
  const cases: [string, object, RegExp][] = [
    ["sandbox_exec", { command: "ls -l" }, /command \(array\).*\["bash", "-lc"/],
    ["sandbox_exec", { command: ["ls"], timeout: 5 }, /unknown field `timeout`.*timeout_seconds/],
    ["sandbox_exec", {}, /missing field `command`/],
    ["sandbox_get", { sandbox: "nowhere" }, /nowhere/],
    ["sandbox_stop", { wait_timeout_seconds: 601 }, /wait_timeout_seconds must be from 1 to 600/],
    ["file_read", { path: "x", max_bytes: (1 << 20) + 1 }, /max_bytes must be from 1 to 1048576/],
    ["file_write", { path: "no/such/file", content: "" }, /no\/such/],
    ["file_write", { path: "x", content: "*", encoding: "base64" }, /not base64/],
    ["file_write", { path: "x", content: "", mode: 755 }, /such as "0755"/],
    ["computer_click", { x: -1, y: 0 }, /x: invalid value/],
    ["computer_click", { x: 1920, y: 0 }, /19(19|20)/],
    ["computer_scroll", { x: 0, y: 0, direction: "in" }, /`up`, `down`, `left`, `right`/],
    ["computer_scroll", { x: 0, y: 0, direction: "up", clicks: 51 }, /50/],
  ];
  for (const [tool, args, advice] of cases)
    expect.soft(await pols.refusal(tool, { sandbox: name, ...args })).toMatch(advice);
  expect(await pols.call("sandbox_get", { sandbox: name })).toMatchObject({ desired_state: "running" });
  await expect(pols.call("sandbox_destroy")).rejects.toThrow("sandbox_delete");
});

test("long output and long files are cut at their limits, and say so", async ({ agent, server, sandbox }) => {
  const pols = await agent(http(server));
  const sh = (script: string, more = {}) =>
    pols.call("sandbox_exec", { sandbox: sandbox.name, command: ["sh", "-c", script], ...more });
  const long = await sh("yes | head -c 2000000 | tee long; echo SUMMARY");
  const omitted = long.omitted_bytes as number;
  const [head = "", tail = ""] = (long.stdout as string).split(`\n[... ${omitted} bytes left out ...]\n`);
  expect([long.truncated, head, tail.slice(-10)]).toEqual([true, "y\n".repeat(128 << 10), "y\nSUMMARY\n"]);
  expect(head.length + omitted + tail.length).toBe(2000008);
  expect((long.stdout as string).length).toBeLessThanOrEqual(512 << 10);
  const zeros = await sh("head -c 500000 /dev/zero; head -c 500000 /dev/zero >&2; exit 7");
  expect(zeros).toMatchObject({ exit_code: 7, truncated: true });
  expect(await sh("sleep 900", { timeout_seconds: 1 })).toMatchObject({ exit_code: 124, timed_out: true });

  const read = (more = {}) => pols.call("file_read", { sandbox: sandbox.name, path: "long", ...more });
  expect(await read()).toMatchObject({
    content: "y\n".repeat(512 << 10),
    truncated: true,
    next_offset: 1 << 20,
  });
  expect(await read({ offset: 1999998, max_bytes: 2 })).toMatchObject({ content: "y\n", truncated: false });
});

test("what Microsandbox offers and pols cannot honour is refused by name", async ({ agent, server }) => {
  const microsandbox = await agent(stdio(server, "microsandbox"));
  const { images } = await microsandbox.call<{ images: [string] }>("check_installed");
  const volume = { guestPath: "/data", source: "any", type: "named" };
  for (const [options, named] of [
    [{ workdir: "/app" }, "workdir"],
    [{ entrypoint: ["sh"] }, "entrypoint"],
    [{ hostname: "other" }, "hostname"],
    [{ cpus: 17 }, "cpus"],
    [{ memoryMib: 40_000 }, "memoryMib"],
    [{ volumes: [{ ...volume, type: "bind" }] }, "bind"],
    [{ volumes: [{ ...volume, readonly: true }] }, "readonly"],
    [{ patches: [{ type: "symlink", path: "/x" }] }, "target"],
    [{ patches: [{ type: "append", path: "/no/such", content: "" }] }, "not kept"],
    [{ image: "no-such-image" }, images[0]],
  ] as const)
    expect(
      await microsandbox.refusal("sandbox_create", { name: "refused", image: images[0], ...options }),
    ).toContain(named);
  await expect.poll(() => server.pols(["ls"])).not.toContain("refused");
  expect(await microsandbox.refusal("sandbox_stop", { name: "shared", force: true })).toContain("force");
});

test("typed text arrives exactly, and text past the limit is not typed at all", async ({
  agent,
  server,
  sandbox,
}) => {
  const pols = await agent(stdio(server));
  const type = (text: string) => ({ sandbox: sandbox.name, text });
  await sandbox.xterm("cat >/tmp/typed");
  const text = "--help\tČ č\n日本語 한국어\n";
  await pols.call("computer_type", type(text));
  expect(await pols.refusal("computer_type", type(`${"a\n".repeat(5000)}a`))).toMatch(/10,?000/);
  await pols.call("computer_type", type("end\n"));
  await expect.poll(() => sandbox.read("/tmp/typed")).toBe(`${text}end\n`);
});

test("pols computer pictures and drives the desktop", async ({ server, sandbox }) => {
  const computer = (action: string, ...args: string[]) =>
    server.pols(["computer", action, sandbox.name, ...args]);
  const events = await tours.watchInput(sandbox);
  await computer("click", "300", "301", "--button", "right");
  await computer("double-click", "310", "311");
  await computer("drag", "320", "321", "420", "421");
  await computer("scroll", "330", "331", "down", "2");
  await computer("type", "hi");
  await computer("key", "Escape", "Tab");
  await computer("type", "-x");
  await expect.poll(events).toEqual([...tours.INPUT, "minus", "x"]);
  const file = test.info().outputPath("desktop.png");
  await computer("screenshot", file, "--max-width", "640");
  expect(pngSize(readFileSync(file))).toEqual([640, 360]);
  expect(await computer("cdp")).toMatch(/^ws:\S+\n$/);
});

/** The middle of the first patch of pure magenta in a picture that is `width` wide. */
async function findMagenta(
  sandbox: Sandbox,
  picture: Buffer,
  width: number,
): Promise<[number, number] | undefined> {
  const rgb = Buffer.from(
    await sandbox.sh("ffmpeg -i - -f rawvideo -pix_fmt rgb24 - | base64", picture),
    "base64",
  );
  const isMagenta = (at: number) =>
    (rgb[at * 3] ?? 0) > 230 && (rgb[at * 3 + 1] ?? 255) < 25 && (rgb[at * 3 + 2] ?? 0) > 230;
  const patch = [0, 2, 4, 6].flatMap((down) => [0, 2, 4, 6].map((right) => down * width + right));
  for (let at = 0; at < rgb.length / 3; at++)
    if (patch.every((offset) => isMagenta(at + offset)))
      return [(at % width) + 3, Math.floor(at / width) + 3];
  return undefined;
}

test("Playwright fills a form that a screenshot shows, and a noisy desktop still has a form that fits", async ({
  agent,
  server,
  sandbox,
}) => {
  const pols = await agent(http(server));
  const target = { sandbox: sandbox.name };
  const marker = async (form = {}) => {
    const result = await pols.result("computer_screenshot", { ...target, ...form });
    const { width, scale } = JSON.parse(textOf(result)) as { width: number; scale: number };
    return (await findMagenta(sandbox, pictureOf(result), width))?.map((position) => position * scale);
  };
  await sandbox.sh("pkill -x 'xev|xterm' || true");
  const browser = await chromium.connectOverCDP(
    String((await pols.call("browser_cdp", target)).websocket_url),
  );
  const [page] = browser.contexts().flatMap((context) => context.pages());
  if (!page) throw new Error("the browser has no tab");

  await page.goto("about:blank");
  await page.setContent(`<style>input:valid { background: #f0f; width: 400px; height: 200px }</style>
    <label>Name <input required pattern="Ada"></label>`);
  expect(await marker({ max_width: 960 })).toBeUndefined();
  await page.getByLabel("Name").fill("Ada");
  await expect.poll(() => marker({ max_width: 960 })).toBeDefined();

  await page.setContent(`<canvas width="1920" height="1080" style="position: fixed; inset: 0"></canvas>
    <button onclick="document.title = 'hit'"
      style="position: fixed; right: 0; bottom: 0; width: 32px; height: 32px; border: 0; background: #f0f"></button>`);
  await page.locator("canvas").evaluate((canvas: HTMLCanvasElement) => {
    const noise = new Uint8ClampedArray(1920 * 1080 * 4).map((_, at) =>
      at % 4 === 3 ? 255 : Math.random() * 256,
    );
    canvas.getContext("2d")?.putImageData(new ImageData(noise, 1920), 0, 0);
  });
  const devtools = await page.context().newCDPSession(page);
  const { windowId } = await devtools.send("Browser.getWindowForTarget");
  await devtools.send("Browser.setWindowBounds", { windowId, bounds: { windowState: "fullscreen" } });
  const smaller = { max_width: 960, format: "jpeg" };
  let [x, y] = [0, 0];
  await expect(async () => {
    [x = 0, y = 0] = (await marker(smaller)) ?? [];
    expect([x > 1880, y > 1040]).toEqual([true, true]);
  }).toPass();
  const advice = /\{.*\}/.exec(await pols.refusal("computer_screenshot", target))?.[0];
  expect(JSON.parse(advice ?? "")).toEqual(smaller);
  await pols.call("computer_click", { ...target, x, y });
  await expect(page).toHaveTitle("hit");
  await browser.close();
});

test("progress keeps a client waiting for a command that takes over a minute", async () => {
  expect(longCalls).toHaveLength(TRANSPORTS.length);
  for (const { result, progress } of longCalls) {
    expect((await result).structuredContent).toMatchObject({ exit_code: 0, stdout: "rested\n" });
    expect(progress.length).toBeGreaterThan(1);
    expect(progress).toEqual([...new Set(progress)].sort((a, b) => a - b));
  }
});
