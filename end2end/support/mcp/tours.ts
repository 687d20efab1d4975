// Each tour calls every tool of one toolset, and checks what it did. `name` is the tour's own.

import { expect } from "@playwright/test";
import type { Sandbox } from "../sandbox.ts";
import { type Agent, api, pictureOf, pngSize, textOf } from "./agent.ts";

const containing = (fields: Record<string, unknown>): unknown => expect.objectContaining(fields);

export async function pols(agent: Agent, name: string, desktop: Sandbox): Promise<void> {
  const secret = await api(desktop.server, "PUT", "/secrets/TOKEN", { value: "hush-hush" });
  expect(secret.status).toBe(200);
  expect(await agent.call("vault_list")).toEqual({
    entries: [{ name: "TOKEN", kind: "env", can_use: true }],
  });

  const [sandbox, copy] = [name, `${name}-copy`];
  const created = await agent.call("sandbox_create", {
    name,
    size: "small",
    env: { A: "a" },
    secrets: ["TOKEN"],
  });
  expect(created).toMatchObject({ name, status: "running", size: "small" });
  expect(await agent.call("sandbox_stats", { sandbox })).toMatchObject({ cpu_limit_millicores: 2000 });
  expect((await agent.call("org_stats")).running).toBeGreaterThanOrEqual(2);

  const command = ["bash", "-c", "cat; echo $A$B ${#TOKEN} $PWD $(id -un); echo bad >&2; exit 3"];
  expect(
    await agent.call("sandbox_exec", {
      sandbox,
      command,
      cwd: "/tmp",
      env: { B: "b" },
      root: true,
      stdin: "Č ",
    }),
  ).toMatchObject({ exit_code: 3, stdout: "Č ab 9 /tmp root\n", stderr: "bad\n", truncated: false });

  const started = await agent.call("command_start", { sandbox, command: ["sh", "-c", "echo up; sleep 900"] });
  const job = { sandbox, command_id: started.id };
  expect(await agent.call("command_poll", job)).toMatchObject({ stdout: { text: "up\n" }, finished: false });
  expect(await agent.call("command_kill", job)).toMatchObject({ exit_code: 137 });

  const binary = { content: "AP8Q", encoding: "base64" };
  expect(await agent.call("file_write", { sandbox, path: "data", ...binary, mode: "0600" })).toMatchObject({
    path: "/home/user/data",
    size_bytes: 3,
    mode: "0600",
  });
  await undoing(agent, sandbox);
  await serving(agent, sandbox);
  expect(await agent.call("sandbox_stop", { sandbox })).toMatchObject({ status: "stopped" });
  expect(await agent.call("sandbox_fork", { sandbox, name: copy })).toMatchObject({ status: "running" });
  expect(await agent.call("file_read", { sandbox: copy, path: "data" })).toMatchObject(binary);
  const resuming = await agent.call("sandbox_resume", { sandbox, no_wait: true });
  expect(resuming).toMatchObject({ desired_state: "running" });
  await expect.poll(() => agent.call("sandbox_get", { sandbox })).toMatchObject({ status: "running" });
  for (const sandbox of [name, copy])
    expect(await agent.call("sandbox_delete", { sandbox })).toMatchObject({ status: "deleted" });
  expect((await agent.call("sandbox_list")).sandboxes).not.toContainEqual(containing({ name }));
  expect((await agent.call("sandbox_list", { include_deleted: true })).sandboxes).toContainEqual(
    containing({ name }),
  );

  await computer(agent, desktop);
  await people(agent, desktop);
  agent.expectAllUsed(41);
}

async function undoing(agent: Agent, sandbox: string): Promise<void> {
  const saved = await agent.call("checkpoint_create", { sandbox, name: "saved" });
  expect((await agent.call("checkpoint_list", { sandbox })).checkpoints).toContainEqual(
    containing({ id: saved.id }),
  );
  await agent.call("file_write", { sandbox, path: "mistake", content: "oops\n" });
  const diff = async () =>
    textOf(await agent.result("sandbox_diff", { sandbox, from: "saved", path: "~", lines: true }));
  expect(await diff()).toContain('added "/home/user/mistake" +1 -0\n@@ -1 +1 @@\n+oops\n');
  expect(await agent.call("sandbox_restore", { sandbox, checkpoint: "saved" })).toMatchObject({
    sandbox: { status: "running" },
    undo: { kind: "before_restore" },
  });
  expect(await diff()).not.toContain("mistake");
}

async function serving(agent: Agent, sandbox: string): Promise<void> {
  const labels = { tour: sandbox };
  expect(await agent.call("sandbox_update", { sandbox, labels, cpus: 1 })).toMatchObject({ size: "custom" });
  expect((await agent.call("sandbox_list", { labels })).sandboxes).toEqual([containing({ name: sandbox })]);
  const service = { sandbox, name: "web" };
  await agent.call("service_add", { ...service, command: ["python3", "-um", "http.server", "3000"] });
  await expect.poll(async () => (await agent.call("service_logs", service)).text).toContain("Serving HTTP");
  expect(await agent.call("port_publish", { sandbox, port: 3000, wake: true })).toMatchObject({ wake: true });
  await expect
    .poll(() => agent.call("port_list", { sandbox }))
    .toMatchObject({ listening: [{ port: 3000 }], published: [{ port: 3000 }] });
  expect(await agent.call("sandbox_pause", { sandbox })).toMatchObject({ status: "paused" });
  expect(await agent.call("service_list", { sandbox })).toMatchObject({ services: [{ state: "paused" }] });
  expect(await agent.call("file_read", { sandbox, path: "data" })).toMatchObject({ encoding: "base64" });
  expect(await agent.call("service_restart", service)).toMatchObject({ name: "web", failures: 0 });
  expect(await agent.call("service_remove", service)).toEqual({ removed: "web" });
}

async function people(agent: Agent, desktop: Sandbox): Promise<void> {
  const sandbox = desktop.name;
  const help = await agent.call("help_request", { sandbox, reason: "Please look", wait_seconds: 0 });
  expect(help).toMatchObject({ status: "waiting", reason: "Please look" });
  expect(await agent.call("control_wait", { sandbox })).toMatchObject({
    holder: null,
    help: { id: help.id },
  });
  const waiting = agent.call("help_wait", { help_id: help.id });
  await api(desktop.server, "DELETE", `/help-requests/${String(help.id)}`);
  expect(await waiting).toMatchObject({ status: "cancelled" });
}

async function computer(agent: Agent, desktop: Sandbox): Promise<void> {
  const sandbox = desktop.name;
  expect((await agent.call("browser_cdp", { sandbox })).websocket_url).toMatch(/^ws:\/\/localhost:\d+\//);
  expect(pngSize(pictureOf(await agent.result("computer_screenshot", { sandbox })))).toEqual([1920, 1080]);
  const events = await watchInput(desktop);
  await agent.call("computer_click", { sandbox, x: 300, y: 301, button: "right" });
  await agent.call("computer_double_click", { sandbox, x: 310, y: 311 });
  await agent.call("computer_drag", { sandbox, x: 320, y: 321, to_x: 420, to_y: 421 });
  await agent.call("computer_scroll", { sandbox, x: 330, y: 331, direction: "down", clicks: 2 });
  await agent.call("computer_type", { sandbox, text: "hi" });
  await agent.call("computer_key", { sandbox, keys: "Escape" });
  const actions = [{ action: "key", keys: "Tab" }, { action: "screenshot" }];
  const result = await agent.result("computer_actions", { sandbox, actions, scaled_to: "640x360" });
  // Some clients would give their model this, and not the picture.
  expect([pngSize(pictureOf(result)), result.structuredContent ?? null]).toEqual([[640, 360], null]);
  await expect.poll(events).toEqual(INPUT);
}

/** What a window sees of a right click, a double click, a drag, a scroll, "hi", Escape and Tab. */
export const INPUT = [
  ...["3 300,301 300,301", "1 310,311 310,311", "1 310,311 310,311", "1 320,321 420,421"],
  ...["5 330,331 330,331", "5 330,331 330,331", "h", "i", "Escape", "Tab"],
];

/** Opens a window that logs each key, and each button with where it went down and up. */
export async function watchInput(desktop: Sandbox): Promise<() => Promise<string[]>> {
  await desktop.sh(
    "pols-computer screenshot /dev/null; pkill -x xev; while pgrep -x xev -r RS; do sleep 0.1; done",
  );
  // An earlier test on this desktop may have left it on.
  await desktop.sh("! xset q | grep -q 'Caps Lock: *on' || xdotool key Caps_Lock");
  await desktop.background(
    "stdbuf -oL xev -geometry 800x600+100+100 -event button -event keyboard >/tmp/input",
  );
  await desktop.sh("xdotool search --sync --onlyvisible --name 'Event Tester' windowactivate --sync");
  const event = /ButtonPress.*?root:\((.*?)\).*?button (\d).*?root:\((.*?)\)|KeyPress.*?keysym \w+, (\w+)/gs;
  return async () =>
    [...(await desktop.read("/tmp/input")).matchAll(event)].map(
      ([, down, button, up, key]) => key ?? [button, down, up].join(" "),
    );
}

export async function microsandbox(agent: Agent, name: string): Promise<void> {
  const { installed, images } = await agent.call<{ installed: boolean; images: string[] }>("check_installed");
  expect(installed).toBe(true);
  const image = images.find((image) => image === "pols-debian");
  expect(await agent.call("volume_create", { name, sizeMib: 32 })).toMatchObject({ name, sizeMib: 32 });
  const created = await agent.call("sandbox_create", {
    ...{ name, image, cpus: 1, memoryMib: 5000, env: { A: "a" }, hostname: name, idleTimeout: 900 },
    volumes: [{ type: "named", source: name, guestPath: "/data" }],
    patches: [
      { type: "text", path: "/app/run", content: "echo one\n", mode: 0o755 },
      { type: "append", path: "/app/run", content: "echo two\n" },
      { type: "mkdir", path: "/app/old/empty" },
      { type: "remove", path: "/app/old" },
      { type: "symlink", path: "/app/start", target: "run" },
    ],
  });
  expect(created).toMatchObject({ status: "running", cpus: 4, memoryMib: 8192 });
  expect(await agent.call("sandbox_inspect", { name })).toMatchObject({ config: { idle_stop_seconds: 900 } });
  expect((await agent.call("sandbox_list")).sandboxes).toContainEqual(containing({ name, image }));
  expect(await agent.call("sandbox_shell", { name, command: "/app/start; ls /app; hostname" })).toMatchObject(
    {
      stdout: `one\ntwo\nrun\nstart\n${name}\n`,
      success: true,
    },
  );
  const exec = { name, command: "sh", args: ["-c", "echo $A$B $PWD; exit 2"], env: { B: "b" }, cwd: "/data" };
  expect(await agent.call("sandbox_exec", exec)).toMatchObject({
    stdout: "ab /data\n",
    exitCode: 2,
    success: false,
  });

  const file = { name, path: "/data/a/note" };
  await agent.call("sandbox_fs_write", { ...file, content: "Č" });
  await agent.call("sandbox_fs_mkdir", { name, path: "/data/a/b/c" });
  expect(await agent.call("sandbox_fs_read", file)).toEqual({ content: "Č", truncated: false });
  expect(await agent.call("sandbox_fs_stat", file)).toMatchObject({ kind: "file", size: 2, mode: 0o644 });
  await agent.call("sandbox_fs_remove", { name, path: "/data/a/b" });
  expect(await agent.call("sandbox_fs_list", { name, path: "/data/a" })).toMatchObject({
    entries: [{ path: file.path }],
  });

  const run = await agent.call("sandbox_run", {
    image,
    command: "echo $A; hostname >&2",
    env: { A: "once" },
  });
  expect(run).toMatchObject({ stdout: "once\n", exitCode: 0 });
  expect(await agent.refusal("sandbox_inspect", { name: String(run.stderr).trim() })).toMatch(/no sandbox/i);

  await expect(async () => {
    expect((await agent.call("sandbox_metrics", { name })).memoryBytes).toBeGreaterThan(1 << 20);
  }).toPass();
  expect(await agent.refusal("sandbox_remove", { name })).toContain("Stop it first");
  expect(await agent.call("sandbox_stop", { name })).toMatchObject({ status: "stopped" });
  expect(await agent.call("sandbox_remove", { name })).toEqual({ name, removed: true });
  expect((await agent.call("volume_list")).volumes).toContainEqual(containing({ name }));
  await agent.call("volume_remove", { name });
  expect((await agent.call("volume_list")).volumes).not.toContainEqual(containing({ name }));
  agent.expectAllUsed(19);
}

/** A package for pip and one for npm, and a page at port 8123. */
const FIXTURES = `set -e; mkdir -p site/package; cd site
  echo '<title>Menu</title><script>hidden()</script><p>Fish &amp; chips' >index.html
  echo '{"name":"greeting","version":"1.0.0"}' >package/package.json; echo 'module.exports = "hello"' >package/index.js
  tar czf greeting.tgz package
  mkdir greeting-1.dist-info; echo 'WORD = "hello"' >greeting.py; touch greeting-1.dist-info/RECORD
  printf 'Metadata-Version: 2.1\\nName: greeting\\nVersion: 1\\n' >greeting-1.dist-info/METADATA
  printf 'Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n' >greeting-1.dist-info/WHEEL
  python3 -m zipfile -c greeting-1-py3-none-any.whl greeting.py greeting-1.dist-info
  setsid python3 -m http.server 8123 &>/dev/null &
  until ss -Hltn sport = :8123 | grep -q .; do sleep 0.1; done; hostname`;

export async function embedenv(agent: Agent, name: string, { server }: Sandbox): Promise<void> {
  const fixtures = await agent.call("execute_local_command", { command: FIXTURES });
  expect(fixtures).toMatchObject({ exit_code: 0, stdout: expect.stringMatching(/^workspace-/) });
  const site = "http://localhost:8123";
  for (const [manager, file] of Object.entries({ pip: "greeting-1-py3-none-any.whl", npm: "greeting.tgz" }))
    expect(await agent.call("install_package", { package: `${site}/${file}`, manager })).toMatchObject({
      exit_code: 0,
    });
  const code = {
    python: "import greeting; print(greeting.WORD)",
    javascript: "console.log(require('greeting'))",
    bash: "echo hello | tee made",
  };
  for (const [language, source] of Object.entries(code))
    expect(await agent.call("run_code", { code: source, language, session_id: name })).toMatchObject({
      stdout: "hello\n",
    });
  expect(await agent.call("list_files", { session_id: name })).toMatchObject({ files: [{ name: "made" }] });

  for (const [write, read] of [
    ["write_local_file", "read_file"],
    ["write_file", "read_local_file"],
  ] as const) {
    await agent.call(write, { path: "notes/a", content: write });
    expect(await agent.call(read, { path: "notes/a" })).toEqual({ content: write, truncated: false });
  }
  for (const tool of ["local_page_scrape", "web_fetch"])
    expect(await agent.call(tool, { url: site })).toEqual({ text: "Menu\nFish & chips", truncated: false });
  expect(await agent.refusal("web_fetch", { url: `${site}/missing` })).toContain("404");
  expect(pngSize(pictureOf(await agent.result("capture_screenshot")))).toEqual([1920, 1080]);
  const captured = await agent.result("capture_local_screenshot", { save_path: "notes/shot.png" });
  expect(captured.structuredContent).toBeUndefined();
  expect(JSON.parse(textOf(captured))).toEqual({ saved_to: "/home/user/notes/shot.png" });
  expect((await agent.call("list_files", { subdir: "notes" })).files).toHaveLength(2);
  expect(await agent.refusal("execute_local_command", { command: "sudo apt install x" })).toContain(
    "nobody can be root",
  );
  expect(await agent.refusal("run_code", { code: "1", session_id: "../x" })).toContain("letters, digits");
  agent.expectAllUsed(12);
  // The next tour gets a new one on its first call.
  await server.pols(["rm", String(fixtures.stdout).trim(), "--no-wait"]);
}
