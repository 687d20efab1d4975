import { execFile } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { promisify } from "node:util";
import { expect } from "@playwright/test";
import { button, DesktopPane } from "../support/console.ts";
import { api, pngSize, PYTHON, test } from "../support/mcp/agent.ts";
import { watchInput } from "../support/mcp/tours.ts";
import { Sandbox } from "../support/sandbox.ts";
import { closeBrowser, showPage } from "../support/scenes.ts";

type Json = Record<string, unknown>;

async function python(args: string[], input = "", env: Record<string, string> = {}): Promise<string> {
  const running = promisify(execFile)(PYTHON, args, { env });
  running.child.stdin?.end(input);
  return (await running).stdout;
}

const vendorTypes = (what: string, input?: unknown) =>
  python(
    [new URL("../support/vendor_types.py", import.meta.url).pathname, what],
    JSON.stringify(input ?? null),
  );
const computer = (sandbox: Sandbox, action: string, ...args: (string | number)[]) =>
  sandbox.server.pols(["computer", action, sandbox.name, ...args.map(String)]);
const post = (sandbox: Sandbox, path: string, body: unknown) =>
  api(sandbox.server, "POST", `/sandboxes/${sandbox.name}/computer/${path}`, body);
const sizeOf = (base64: string) => pngSize(Buffer.from(base64.replace(/^data:.*,/, ""), "base64"));

async function actions(sandbox: Sandbox, actions: Json[], more = {}) {
  const reply = await post(sandbox, "actions", { actions, ...more });
  return (await reply.json()) as {
    detail?: string;
    results: { picture?: { data: string }; position?: Json }[];
  };
}

/** The modifiers and buttons that are down, as X's mask. */
async function heldDown(sandbox: Sandbox): Promise<number> {
  const script = `from ctypes import *
x = CDLL("libX11.so.6"); x.XOpenDisplay.restype = c_void_p
display, rest, mask = c_void_p(x.XOpenDisplay(None)), c_ulong(), c_uint()
x.XQueryPointer(display, x.XDefaultRootWindow(display), *[byref(rest)] * 6, byref(mask)); print(mask.value)`;
  return Number(await sandbox.sh("python3", script));
}

test("the CLI does every action, and maps the positions of a scaled picture", async ({ sandbox }) => {
  const events = await watchInput(sandbox);
  await computer(sandbox, "click", 150, 150, "--scaled-to", "960x540", "--count", 3, "--hold", "shift");
  await computer(sandbox, "move", 400, 401);
  expect(await computer(sandbox, "position")).toBe("400 401\n");
  await computer(sandbox, "down");
  await computer(sandbox, "move", 450, 451);
  await computer(sandbox, "up");
  await computer(sandbox, "click", "--button", "back");
  await computer(sandbox, "key", "Tab", "--repeat", 2);
  await computer(sandbox, "key-down", "shift");
  await computer(sandbox, "type", "a");
  await computer(sandbox, "key-up", "shift");
  await computer(sandbox, "key", "alt", "--seconds", 0.1);
  await expect
    .poll(events)
    .toEqual([
      ...["Shift_L", "1 301,301 301,301", "1 301,301 301,301", "1 301,301 301,301", "1 400,401 450,451"],
      ...["8 450,451 450,451", "Tab", "Tab", "Shift_L", "A", "Alt_L"],
    ]);
  expect(await heldDown(sandbox)).toBe(0);
  const list = { scaled_to: "960x540", actions: [{ action: "move", x: 10, y: 20 }, { action: "position" }] };
  const results = await sandbox.server.pols(["computer", "actions", sandbox.name], JSON.stringify(list));
  expect(JSON.parse(results)).toMatchObject([{}, { position: { x: 10, y: 20 } }]);
  expect(await computer(sandbox, "position")).toBe("21 41\n");
  const zoomed = test.info().outputPath("zoomed.png");
  await computer(sandbox, "zoom", zoomed, 0, 0, 200, 400);
  expect(pngSize(readFileSync(zoomed))).toEqual([540, 1080]);
  expect(await sandbox.server.pols(["events", sandbox.name])).toContain(
    "left triple click at 301, 301, holding shift",
  );
});

test("a call with a bad action does nothing, and says which and why", async ({ sandbox }) => {
  const events = await watchInput(sandbox);
  const bad: [Json, RegExp][] = [
    [{ action: "click", x: 1280, y: 0 }, /outside the scaled screen, which is 1280x720/],
    [{ action: "click", x: 1 }, /both x and y/],
    [{ action: "key", keys: "CTRL A" }, /ctrl\+a/],
    [{ action: "click", hold: "shfit" }, /"shfit" is not a key/],
    [{ action: "zoom", x: 1200, y: 0, width: 81, height: 1 }, /not within/],
    [{ action: "hold_key", keys: "a", seconds: 31 }, /from 0 to 30/],
    [{ action: "navigate", url: "javascript:alert(1)" }, /not an address/],
  ];
  for (const [action, cause] of bad) {
    const { detail } = await actions(sandbox, [{ action: "type", text: "x" }, action], {
      scaled_to: "1280x720",
    });
    expect(detail).toMatch(/^Action 2 of 2 failed. None was done. /);
    expect(detail).toMatch(cause);
  }
  await computer(sandbox, "type", "y");
  await expect.poll(events).toEqual(["y"]);
});

test("nothing stays down after a failure, a takeover or half a minute", async ({ member, sandbox }) => {
  await watchInput(sandbox);
  const press = [
    { action: "key_down", keys: "ctrl" },
    { action: "down", x: 300, y: 300 },
  ];
  expect((await actions(sandbox, [...press, { action: "key_down", keys: "é" }])).detail).toMatch(
    /Those before it were done/,
  );
  await expect.poll(() => heldDown(sandbox), { timeout: 20_000 }).toBe(0);

  await DesktopPane.open(member, sandbox.page("desktop"));
  await actions(sandbox, press);
  expect(await heldDown(sandbox)).toBe(0x104);
  await button(member, "Take control").click();
  await expect.poll(() => heldDown(sandbox), { timeout: 20_000 }).toBe(0);
  expect((await post(sandbox, "actions", { actions: press })).status).toBe(423);
  expect((await actions(sandbox, [{ action: "position" }])).results).toEqual([
    { position: { x: 300, y: 300 } },
  ]);
  await expect(sandbox.server.pols(["browser", "go", sandbox.name, "about:blank"])).rejects.toThrow(
    "has control",
  );
  await button(member, "Hand back").click();
  await expect(button(member, "Take control")).toBeVisible();

  await actions(sandbox, press);
  await expect.poll(() => heldDown(sandbox), { timeout: 90_000 }).toBe(0);
});

test("a screenshot shows the panel of a new desktop, and what was just typed", async ({ server }) => {
  const sandbox = await Sandbox.create(server, "settling");
  const pixel = async (before: Json[], x: number, y: number) => {
    const { results } = await actions(sandbox, [...before, { action: "screenshot" }]);
    const crop = `ffmpeg -i - -vf crop=1:1:${x}:${y} -f rawvideo -pix_fmt rgb24 - | od -An -tx1 | tr -d ' \n'`;
    return sandbox.sh(crop, Buffer.from(results.at(-1)?.picture?.data ?? "", "base64"));
  };
  expect(await pixel([], 960, 1070)).toBe("0f1115");
  await showPage(sandbox, `<body onkeydown="setTimeout(() => (style.background = '#123456'), 50)">`);
  expect(await pixel([{ action: "type", text: "a" }], 960, 600)).toBe("123456");
  await server.pols(["rm", sandbox.name, "--yes"]);
});

/** Runs a loop of docs/computer.md against a model that says these things in turn. Returns what the model was sent. */
async function runLoop(sandbox: Sandbox, vendor: string, turns: Json[]): Promise<Json[]> {
  const manual = readFileSync(new URL("../../docs/computer.md", import.meta.url), "utf8");
  const [, loop = ""] = new RegExp(`\`\`\`python\n(import os, ${vendor}.*?)\`\`\``, "s").exec(manual) ?? [];
  expect(loop.trim().split("\n").length).toBeLessThanOrEqual(15);
  const requests: Json[] = [];
  const model = createServer((request, response) => {
    void json(request).then((body) => {
      response
        .setHeader("content-type", "application/json")
        .end(JSON.stringify(turns[requests.push(body as Json) - 1]));
    });
  });
  await once(model.listen(0, "127.0.0.1"), "listening");
  const prefix = vendor.toUpperCase();
  const env = {
    ...{
      POLS_URL: sandbox.server.url,
      POLS_API_KEY: sandbox.server.apiKey ?? "",
      MODEL: "scripted",
      [`${prefix}_API_KEY`]: "none",
    },
    [`${prefix}_BASE_URL`]: `http://127.0.0.1:${(model.address() as AddressInfo).port}`,
  };
  const printed = await python(["-"], loop.replace("/web/", `/${sandbox.name}/`), env).finally(() =>
    model.close(),
  );
  expect(printed).toBe("Finished.\n");
  return requests;
}

const knownActions = async (vendor: string) =>
  (JSON.parse(await vendorTypes("actions")) as Record<string, string[]>)[vendor]?.sort();

test("the manual's loop drives every action of Anthropic's toolset", async ({ sandbox }) => {
  const events = await watchInput(sandbox);
  const at = { coordinate: [200, 200] };
  const inputs: Record<string, Json> = {
    ...{
      left_click: { ...at, text: "ctrl" },
      right_click: {},
      middle_click: at,
      double_click: at,
      triple_click: at,
    },
    ...{
      left_mouse_down: {},
      mouse_move: { coordinate: [300, 300] },
      left_mouse_up: {},
      cursor_position: {},
    },
    left_click_drag: { start_coordinate: [300, 300], ...at },
    scroll: { scroll_direction: "up", scroll_amount: 1, coordinate: null },
    ...{
      type: { text: "ü" },
      key: { text: "Return", repeat: 2 },
      hold_key: { text: "shift", duration: 0.1 },
    },
    ...{ wait: { duration: 0.1 }, zoom: { region: [0, 0, 100, 100] }, screenshot: {} },
  };
  expect(Object.keys(inputs).sort()).toEqual(await knownActions("anthropic"));
  const use = ([name, input]: [string, Json]) => ({
    type: "tool_use",
    id: name,
    name,
    toolset_name: "computer",
    input,
  });
  const turns = [
    [{ type: "text", text: "Let me try." }, ...Object.entries(inputs).map(use)],
    [use(["type", { text: "never" }]), use(["left_click", { coordinate: [1366, 0] }])],
    [{ type: "tool_use", id: "earlier", name: "computer", input: { action: "key", text: "Escape" } }],
    [{ type: "text", text: "Finished." }],
  ];
  const requests = await runLoop(
    sandbox,
    "anthropic",
    turns.map((content) => ({ type: "message", role: "assistant", content })),
  );

  interface Result {
    is_error: boolean;
    content: [{ text?: string; source?: { data: string } }];
  }
  const messages = requests.at(-1)?.messages as { content: Result[] }[];
  const [all = [], refused = [], earlier = []] = [2, 4, 6].map((turn) => messages[turn]?.content);
  await vendorTypes("anthropic", [...all, ...refused, ...earlier]);
  expect(all).toMatchObject(
    Object.keys(inputs).map((id) => ({ tool_use_id: id, toolset_name: "computer", is_error: false })),
  );
  expect(all[8]?.content[0].text).toBe("X=300,Y=300");
  const pictures = [all[15], all[16], earlier[0]].map((result) =>
    sizeOf(result?.content[0].source?.data ?? ""),
  );
  expect(pictures).toEqual([
    [768, 768],
    [1366, 768],
    [1366, 768],
  ]);
  expect(refused.map((result) => result.is_error && result.content[0].text)).toEqual([
    expect.stringContaining("Not executed"),
    expect.stringContaining("1366x768"),
  ]);
  const click = (button: number) => `${button} 281,281 281,281`;
  await expect
    .poll(events)
    .toEqual([
      ...[
        "Control_L",
        ...[1, 3, 2, 1, 1, 1, 1, 1].map(click),
        "1 281,281 422,422",
        "1 422,422 281,281",
        click(4),
      ],
      ...[expect.any(String), "Return", "Return", "Shift_L", "Escape"],
    ]);
});

test("the manual's loop drives every action of OpenAI's tool, and a safety check waits for a person", async ({
  sandbox,
}) => {
  const events = await watchInput(sandbox);
  const at = { x: 200, y: 200 };
  const written = [
    ...[
      { type: "click", button: "wheel", ...at, keys: ["SHIFT"] },
      { type: "double_click", ...at, keys: null },
    ],
    { type: "drag", path: [at, { x: 400, y: 250 }, { x: 300, y: 300 }] },
    ...[
      { type: "move", ...at },
      { type: "scroll", ...at, scroll_x: -10, scroll_y: 240 },
    ],
    ...[
      { type: "keypress", keys: ["CTRL", "A"] },
      { type: "type", text: "b" },
      { type: "wait" },
      { type: "screenshot" },
    ],
  ];
  expect(written.map(({ type }) => type).sort()).toEqual(await knownActions("openai"));
  const call = (more: Json) => ({
    type: "computer_call",
    id: "item",
    call_id: "call",
    pending_safety_checks: [],
    ...more,
  });
  const turns = [
    [{ type: "reasoning", id: "thought", summary: [] }, call({ actions: written })],
    [call({ action: { type: "keypress", keys: ["NOPE"] } })],
    [
      {
        type: "message",
        role: "assistant",
        content: [{ type: "output_text", text: "Finished.", annotations: [] }],
      },
    ],
  ];
  const requests = await runLoop(
    sandbox,
    "openai",
    turns.map((output) => ({ id: "reply", output })),
  );
  const [done = [], refused = []] = requests
    .slice(1)
    .map(({ input }) => input as { output: { image_url: string } }[]);
  await vendorTypes("openai", [...done, ...refused]);
  expect(done.map(({ output }) => sizeOf(output.image_url))).toEqual([[1366, 768]]);
  expect(refused).toMatchObject([
    { call_id: "call" },
    { role: "user", content: expect.stringContaining('"NOPE" is not a key') },
  ]);

  const checks = [{ id: "check", code: "malicious_instructions", message: "The page gives orders." }];
  const stopped = call({ action: { type: "type", text: "c" }, pending_safety_checks: checks });
  const refusal = await post(sandbox, "tool-calls?vendor=openai", stopped);
  expect([refusal.status, await refusal.text()]).toEqual([
    409,
    expect.stringContaining("The page gives orders."),
  ]);
  const confirmed = await post(sandbox, "tool-calls?vendor=openai&confirmed=true", stopped);
  expect(await confirmed.json()).toMatchObject([{ acknowledged_safety_checks: checks }]);
  const click = (button: number) => `${button} 281,281 281,281`;
  await expect
    .poll(events)
    .toEqual([
      "Shift_L",
      ...[2, 1, 1].map(click),
      "1 281,281 422,422",
      ...[6, 5, 5].map(click),
      "Control_L",
      "a",
      "b",
      "c",
    ]);
});

test("Gemini's calls work in thousandths of the screen, and in the browser", async ({ sandbox }) => {
  const send = async (...calls: [string, Json?][]) => {
    const parts = [{ text: "On it." }, ...calls.map(([name, args]) => ({ function_call: { name, args } }))];
    const printed = await sandbox.server.pols(
      ["computer", "tool-calls", sandbox.name, "gemini"],
      JSON.stringify(parts),
    );
    const results = JSON.parse(printed) as { functionResponse: { response: Json } }[];
    await vendorTypes("gemini", results);
    return results.map((result) => result.functionResponse.response);
  };
  const events = await watchInput(sandbox);
  const at = { x: 250, y: 500 };
  const calls: [string, Json?][] = [
    ...[
      "click",
      "double_click",
      "triple_click",
      "middle_click",
      "right_click",
      "mouse_down",
      "mouse_up",
      "move",
      "hover_at",
    ].map((name): [string, Json] => [name, at]),
    ["drag_and_drop", { ...at, destination_x: 300, destination_y: 400 }],
    ["scroll", { ...at, direction: "down", magnitude: 120 }],
    ["type_text_at", { ...at, text: "a", press_enter: true, clear_before_typing: false }],
    ["type", { text: "b" }],
    ["key_down", { key: "Shift" }],
    ["press_key", { key: "Page Down" }],
    ["key_up", { key: "Shift" }],
    ["hotkey", { keys: ["Control", "c"] }],
    ["wait", { seconds: 0 }],
    ["take_screenshot"],
  ];
  expect(await send(...calls, ["a_function_of_the_caller"])).toEqual(
    calls.map(() => ({ url: "about:blank" })),
  );
  const click = (button: number) => `${button} 480,540 480,540`;
  await expect
    .poll(events)
    .toEqual([
      ...[...[1, 1, 1, 1, 1, 1, 2, 3, 1].map(click), "1 480,540 576,432", click(5), click(1)],
      ...["a", "Return", "b", "Shift_L", "Next", "Control_L", "c"],
    ]);
  expect(await send(["click", { x: 1000, y: 0 }])).toMatchObject([
    { error: expect.stringContaining("1000x1000") },
  ]);
  const [first, second] = [{ url: "file:///etc/hostname" }, { url: "file:///etc/hosts" }];
  expect(
    (await send(["open_web_browser"], ["navigate", first], ["navigate", second], ["go_back"])).at(-1),
  ).toEqual(first);
  expect(await send(["go_forward"])).toEqual([second]);
  await closeBrowser(sandbox);
});
