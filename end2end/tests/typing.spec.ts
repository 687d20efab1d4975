import { readFileSync } from "node:fs";
import { expect, type Page } from "@playwright/test";
import { colourOf, DesktopPane } from "../support/console.ts";
import { test } from "../support/fixtures.ts";
import type { Sandbox } from "../support/sandbox.ts";
import { closeBrowser, showPage } from "../support/scenes.ts";
import { openStockNoVnc } from "../support/stock-novnc.ts";

const run = (first: number, count: number) =>
  Array.from({ length: count }, (_, index) => String.fromCodePoint(first + index));
/** Latin, Greek, Cyrillic, Hebrew, Arabic, Devanagari, Thai, kana, Chinese and Korean. */
const DISTINCT = [
  ...[
    run(0xbf, 129),
    run(0x3b1, 25),
    run(0x410, 64),
    run(0x5d0, 27),
    run(0x627, 20),
    run(0x915, 20),
    run(0xe01, 30),
  ],
  ...[run(0x3042, 45), run(0x4e00, 100), run(0xac00, 40)],
].flat();
const TEXT = `Grüße aus Köln, 5 € für Käse. ${DISTINCT.join("")} Grüße`;

/** Each leaves a focused text field on the desktop, and gives the way to read it. */
const PROGRAMS: Record<string, (sandbox: Sandbox) => Promise<() => Promise<string>>> = {
  async Chromium(sandbox) {
    await showPage(
      sandbox,
      `<textarea style="position: fixed; inset: 0" oninput="copy.textContent = value"></textarea><pre id="copy"></pre>`,
    );
    return async () => (await sandbox.server.json<{ text: string }>("browser", "text", sandbox.name)).text;
  },
  async GTK(sandbox) {
    await sandbox.sh(
      "cat >/tmp/gtk_editor.py",
      readFileSync(new URL("../support/gtk_editor.py", import.meta.url)),
    );
    await sandbox.background("python3 /tmp/gtk_editor.py");
    await sandbox.sh("xdotool search --sync --onlyvisible --name 'GTK editor' windowactivate --sync");
    return () => sandbox.read("/tmp/typed");
  },
  async xterm(sandbox) {
    await sandbox.xterm("stty -icanon -isig -iexten; cat >/tmp/typed");
    return () => sandbox.read("/tmp/typed");
  },
};

test.afterEach(async ({ sandbox }) => {
  await closeBrowser(sandbox);
  await sandbox.sh("pkill -f '^python3 /tmp/gtk_editor'; pkill -x xterm; rm -f /tmp/typed");
});

/** As a keyboard of that layout would: a key for each character, which Playwright has only for a US one. */
async function pressEach(page: Page, text: string): Promise<void> {
  const input = await page.context().newCDPSession(page);
  for (const key of text)
    for (const type of ["keyDown", "keyUp"] as const)
      await input.send("Input.dispatchKeyEvent", { type, key, code: "KeyQ" });
}

/** A busy machine takes longer over the whole text than one wait allows, so each wait is for its next few characters. */
async function expectTyped(typed: () => Promise<string>, text: string): Promise<void> {
  let arrived = 0;
  while (arrived < text.length) {
    const before = arrived;
    await expect
      .poll(async () => (arrived = (await typed()).length), `more than ${before} characters arrive`)
      .toBeGreaterThan(before);
  }
  await expect.poll(typed).toBe(text);
}

/** The page is opened by an agent, who then counts as driving. */
async function takeControl(page: Page, sandbox: Sandbox): Promise<DesktopPane> {
  const desktop = await DesktopPane.open(page, sandbox.page("desktop"));
  await page.getByRole("button", { name: "Take control" }).click();
  await expect(page.getByRole("button", { name: "Hand back" })).toBeVisible();
  await desktop.screen.click();
  return desktop;
}

const handBack = (page: Page) => page.getByRole("button", { name: "Hand back" }).click();

for (const [program, open] of Object.entries(PROGRAMS)) {
  test(`500 distinct characters reach ${program} exactly, by keys, an input method and stock noVNC`, async ({
    member,
    newBrowser,
    sandbox,
  }) => {
    expect(new Set(DISTINCT).size).toBe(500);
    const typed = await open(sandbox);
    await takeControl(member, sandbox);
    await pressEach(member, TEXT);
    await expectTyped(typed, TEXT);
    await member.keyboard.insertText(`${TEXT}🦀`);
    await expectTyped(typed, `${TEXT}${TEXT}🦀`);
    await handBack(member);

    // It has no button that takes control from an agent.
    await expect
      .poll(() => sandbox.server.json("control", sandbox.name))
      .toMatchObject({ agent_active: false });
    const stock = await newBrowser();
    await (await openStockNoVnc(stock, await sandbox.share())).click();
    await pressEach(stock, TEXT);
    await expectTyped(typed, `${TEXT}${TEXT}🦀${TEXT}`);
    await stock.close();
    await sandbox.server.pols(["control", sandbox.name, "--wait"]);
  });

  test(`a Mac's Cmd+V and Cmd+C paste and copy in ${program}`, async ({ member, sandbox }) => {
    await member.addInitScript(() => Object.defineProperty(navigator, "platform", { value: "MacIntel" }));
    await member.context().grantPermissions(["clipboard-read", "clipboard-write"]);
    const typed = await open(sandbox);
    await takeControl(member, sandbox);
    const input = await member.context().newCDPSession(member);
    // A Mac reports no release of the letter, and its browser pastes by itself.
    const command = async (key: string, ...commands: string[]) => {
      const meta = { key: "Meta", code: "MetaLeft", modifiers: 4 };
      await input.send("Input.dispatchKeyEvent", { type: "keyDown", ...meta });
      await input.send("Input.dispatchKeyEvent", {
        ...meta,
        type: "keyDown",
        key,
        code: `Key${key.toUpperCase()}`,
        commands,
      });
      await input.send("Input.dispatchKeyEvent", { type: "keyUp", ...meta, modifiers: 0 });
    };

    await member.evaluate(() => navigator.clipboard.writeText("Köln"));
    await command("v", "paste");
    await expect.poll(typed).toBe("Köln");
    await member.keyboard.type("42");
    await expect.poll(typed).toBe("Köln42");
    // xterm joins clicks within 250 ms into one selection, wherever they are.
    if (program === "xterm") await sandbox.sh("xdotool sleep 0.3 mousemove 30 45 click --repeat 2 1");
    else await command("a");
    await command("c");
    await expect.poll(() => member.evaluate(() => navigator.clipboard.readText())).toBe("Köln42");
    await member.keyboard.type("!");
    await expect.poll(typed).toBe(program === "xterm" ? "Köln42!" : "!");
    await handBack(member);
  });
}

test("the picture goes on while typed text waits for a busy desktop, and none of the text is lost", async ({
  member,
  sandbox,
}) => {
  await sandbox.xterm("stty -icanon; tty >/tmp/tty; cat >/tmp/typed");
  const typed = () => sandbox.read("/tmp/typed");
  const desktop = await takeControl(member, sandbox);
  const reconnections: string[] = [];
  member.on("websocket", (socket) => reconnections.push(socket.url()));
  // Each change of the keyboard now waits seconds for the window manager, so the text would take minutes.
  const text = run(0x4e00, 600).join("");
  await sandbox.sh("pkill -STOP -x openbox");
  try {
    await member.keyboard.insertText(text);
    for (const [name, colour] of [
      ["red", [255, 0, 0]],
      ["blue", [0, 0, 255]],
      ["yellow", [255, 255, 0]],
    ] as const) {
      await sandbox.sh(String.raw`printf '\e]11;${name}\a' >$(cat /tmp/tty)`);
      await expect.poll(() => colourOf(desktop.screen)).toEqual(colour);
    }
    expect((await typed()).length).toBeLessThan(text.length);
  } finally {
    await sandbox.sh("pkill -CONT -x openbox");
  }
  await expectTyped(typed, text);
  expect(reconnections.filter((url) => url.endsWith("/desktop"))).toEqual([]);
  await handBack(member);
});
