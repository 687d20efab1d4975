import { readFileSync } from "node:fs";
import { devices, expect } from "@playwright/test";
import { button, colourOf, DesktopPane, link, textbox } from "../support/console.ts";
import { test } from "../support/fixtures.ts";

const RECORD_KEYS = "stty -icanon -isig -iexten; cat >/tmp/typed";
const TEXT = "你好, wörld 🦀\nsecond line";

test("AltGr, dead keys and input methods type the exact text", async ({ member, sandbox }) => {
  await sandbox.xterm(RECORD_KEYS);
  const desktop = await DesktopPane.open(member, sandbox.page("desktop"));
  await desktop.screen.click();
  const input = await member.context().newCDPSession(member);
  const key = (type: "keyDown" | "keyUp", key: string, code: string) =>
    input.send("Input.dispatchKeyEvent", { type, key, code, location: code === "AltRight" ? 2 : 0 });
  const press = async (name: string, code: string) => {
    await key("keyDown", name, code);
    await key("keyUp", name, code);
  };
  const compose = async (draft: string, text: string) => {
    await input.send("Input.imeSetComposition", { text: draft, selectionStart: 1, selectionEnd: 1 });
    await input.send("Input.insertText", { text });
  };

  // A German layout.
  await key("keyDown", "AltGraph", "AltRight");
  await press("@", "KeyQ");
  await press("€", "KeyE");
  await key("keyUp", "AltGraph", "AltRight");
  // Windows reports a dead key's result as a key; macOS and Linux compose it.
  await press("Dead", "Equal");
  await press("é", "KeyE");
  await press("Dead", "Equal");
  await compose("`", "è");
  await compose("n", "你好");
  await member.keyboard.press(".");
  await expect.poll(() => sandbox.read("/tmp/typed")).toBe("@€éè你好.");
});

test("the clipboard carries exact text both ways", async ({ member, sandbox }) => {
  await member.context().grantPermissions(["clipboard-read", "clipboard-write"]);
  await sandbox.xterm(RECORD_KEYS);
  const desktop = await DesktopPane.open(member, sandbox.page("desktop"));
  await desktop.screen.click();

  await member.evaluate((text) => navigator.clipboard.writeText(text), `in: ${TEXT}`);
  await member.keyboard.press("Control+Shift+V");
  await expect.poll(() => sandbox.read("/tmp/typed")).toBe(`in: ${TEXT}`);

  await sandbox.sh("xclip -selection clipboard >/dev/null 2>&1", `out: ${TEXT}`);
  await expect.poll(() => member.evaluate(() => navigator.clipboard.readText())).toBe(`out: ${TEXT}`);
});

test("without permission a panel carries the clipboard, and a watcher gets none of it", async ({
  member,
  sandbox,
  newBrowser,
}) => {
  const watcher = await newBrowser();
  const received: Buffer[] = [];
  watcher.on("websocket", (socket) => {
    if (socket.url().endsWith("/desktop"))
      socket.on("framereceived", ({ payload }) => received.push(Buffer.from(payload)));
  });
  const watched = await DesktopPane.open(watcher, (await sandbox.share("--view-only")).url);
  await expect(watcher.getByText("View only")).toBeVisible();
  await expect(button(watcher, "Clipboard")).toHaveCount(0);

  await member.context().grantPermissions([]);
  await DesktopPane.open(member, sandbox.page("desktop"));
  await button(member, "Clipboard").click();
  const panel = textbox(member, "Desktop clipboard");
  await panel.fill(`in: ${TEXT}`);
  await button(member, "Send to desktop").click();
  await expect.poll(() => sandbox.sh("xclip -selection clipboard -out || true")).toBe(`in: ${TEXT}`);
  await sandbox.sh("xclip -selection clipboard >/dev/null 2>&1", `private: ${TEXT}`);
  await expect(panel).toHaveValue(`private: ${TEXT}`);

  // A picture that was drawn after the copy shows that the watcher has had all that was sent before.
  await sandbox.xterm(String.raw`printf '\e]11;#00ff00\a'; sleep infinity`);
  await expect.poll(() => colourOf(watched.screen)).toEqual([0, 255, 0]);
  const stream = Buffer.concat(received);
  expect(stream.includes("private: ")).toBe(false);
  // The start of an extended clipboard message, whose text would be compressed.
  expect(stream.includes(Buffer.of(3, 0, 0, 0, 255, 255, 255))).toBe(false);
});

test("the toolbar sends kept keys, zooms, saves a screenshot and fills the screen", async ({
  member,
  sandbox,
}) => {
  await sandbox.xterm(RECORD_KEYS);
  const opened = member.waitForEvent("websocket", (socket) => socket.url().endsWith("/desktop"));
  const desktop = await DesktopPane.open(member, sandbox.page("desktop"));
  await button(member, "Special keys").click();
  await button(member, "Ctrl+W").click();
  await expect.poll(() => sandbox.read("/tmp/typed")).toBe("\x17");

  const width = async () => (await desktop.screen.boundingBox())?.width;
  expect(await width()).toBeLessThan(1440);
  await button(member, "Actual size").click();
  await expect.poll(width).toBe(1920);
  await button(member, "Actual size").click();

  const [download] = await Promise.all([
    member.waitForEvent("download"),
    button(member, "Save a screenshot").click(),
  ]);
  const png = readFileSync(await download.path());
  expect([download.suggestedFilename(), png.readUInt32BE(16), png.readUInt32BE(20)]).toEqual([
    "shared-desktop.png",
    1920,
    1080,
  ]);

  for (const pressed of ["true", "false"]) {
    await button(member, "Full screen").click();
    await expect(button(member, "Full screen")).toHaveAttribute("aria-pressed", pressed);
  }

  await desktop.screen.click();
  await member.keyboard.press("Shift+Escape");
  await expect(member.getByText("Tab goes on from here")).toBeFocused();
  // Shift was down when the focus left, and must not stay so.
  await sandbox.sh("xdotool key 38");
  await expect.poll(() => sandbox.read("/tmp/typed")).toBe("\x17a");

  await Promise.all([(await opened).waitForEvent("close"), link(member, "Templates").click()]);
});

test("a phone taps the desktop and types with its on-screen keyboard", async ({ newBrowser, sandbox }) => {
  await sandbox.xterm("cat >/tmp/typed");
  await sandbox.sh("xdotool mousemove 0 0");
  const phone = await newBrowser(devices["Pixel 7"]);
  const desktop = await DesktopPane.open(phone, (await sandbox.share()).url);
  expect(await phone.evaluate(() => document.documentElement.scrollWidth <= innerWidth)).toBe(true);
  await desktop.screen.tap();
  await expect.poll(() => sandbox.sh("xdotool getmouselocation")).toMatch(/^x:9[56]\d y:5[34]\d /);

  await button(phone, "On-screen keyboard").tap();
  await expect(textbox(phone, "Desktop keyboard")).toBeFocused();
  // Such a keyboard edits the field, and reports no keys.
  await phone.keyboard.insertText("Hi!?");
  // eslint-disable-next-line @typescript-eslint/no-deprecated -- nothing else edits a field as a keyboard does
  await phone.evaluate(() => document.execCommand("delete"));
  await phone.keyboard.press("Enter");
  await expect.poll(() => sandbox.read("/tmp/typed")).toBe("Hi!\n");

  await phone.setViewportSize({ width: 863, height: 360 });
  await button(phone, "Take control").tap();
  await expect(button(phone, "Hand back")).toBeInViewport();
  await expect.poll(async () => (await desktop.screen.boundingBox())?.height).toBeGreaterThan(200);
  await button(phone, "Hand back").tap();
});
