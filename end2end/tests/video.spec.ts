import { expect, type Page } from "@playwright/test";
import { button, DesktopPane } from "../support/console.ts";
import { refusal, RESIZED_AGAIN, test } from "../support/fixtures.ts";
import { api } from "../support/mcp/agent.ts";
import { Sandbox } from "../support/sandbox.ts";
import { SCROLLING_PAGE, showPage, toggleScrolling } from "../support/scenes.ts";
import { openStockNoVnc } from "../support/stock-novnc.ts";

/** The end of the header of a rectangle of video. */
const VIDEO_MARK = Buffer.from("pols");
let sandbox: Sandbox;

test.beforeEach(async ({ server, allowedComplaints }) => {
  // Its links end with the sandbox.
  allowedComplaints.push(RESIZED_AGAIN, refusal(410), /Failed when connecting.*code: 44/);
  sandbox = await Sandbox.create(server, `video-${test.info().line}`);
  await showPage(sandbox, SCROLLING_PAGE);
  // The pointer is drawn for viewers but not in screenshots, so it goes beside the clock, which is not compared.
  await sandbox.sh("xdotool mousemove 1900 1070");
});

test.afterEach(({ server }) => server.pols(["rm", sandbox.name, "--yes"]));

const encoders = async () => Number(await sandbox.sh("pgrep -cx ffmpeg || true"));

/** Counts what a page's desktop sockets get. */
function follow(page: Page) {
  const seen = { frames: 0, keyframes: 0, bytes: 0, first: [] as boolean[] };
  page.on("websocket", (socket) => {
    let isFirst = true;
    socket.on("framereceived", ({ payload }) => {
      if (typeof payload === "string") return;
      seen.bytes += payload.length;
      if (!payload.subarray(12, 16).equals(VIDEO_MARK)) return;
      if (isFirst) seen.first.push(payload[20] === 1);
      isFirst = false;
      seen.frames += 1;
      seen.keyframes += payload[20] ?? 0;
    });
  });
  return seen;
}

async function expectMoreFrames(seen: { frames: number }, count = 20): Promise<void> {
  const before = seen.frames;
  await expect.poll(() => seen.frames - before).toBeGreaterThan(count);
}

/** How many colour values above the panel differ between the page's picture and the desktop. */
async function differences({ screen }: DesktopPane): Promise<number> {
  const reply = await api(sandbox.server, "GET", `/sandboxes/${sandbox.name}/computer/screenshot`);
  return screen.evaluate(
    async (canvas: HTMLCanvasElement, png) => {
      const bytes = Uint8Array.from(atob(png), (character) => character.charCodeAt(0));
      const [ours, real] = [canvas, await createImageBitmap(new Blob([bytes]))].map((picture) => {
        const copy = new OffscreenCanvas(picture.width, picture.height - 44).getContext("2d");
        copy?.drawImage(picture, 0, 0);
        return copy?.getImageData(0, 0, picture.width, picture.height - 44).data ?? new Uint8ClampedArray();
      });
      return real?.length ? real.filter((value, at) => value !== ours?.[at]).length : NaN;
    },
    Buffer.from(await reply.arrayBuffer()).toString("base64"),
  );
}

test("what moves is video from one encoder, and what rests is exact", async ({ member, newBrowser }) => {
  const watcher = await newBrowser();
  const seen = [member, watcher].map(follow);
  await toggleScrolling(sandbox);
  expect(await encoders()).toBe(0);
  const desktops = [
    await DesktopPane.open(member, sandbox.page("desktop")),
    await DesktopPane.open(watcher, (await sandbox.share("--view-only")).url),
  ];
  for (const one of seen) await expectMoreFrames(one);
  expect(seen.map((one) => one.first)).toEqual([[true], [true]]);
  expect(await encoders()).toBe(1);
  await toggleScrolling(sandbox);
  for (const desktop of desktops) await expect.poll(() => differences(desktop)).toBe(0);

  // A new size needs a new encoder, and an odd one a cropped picture.
  await toggleScrolling(sandbox);
  await sandbox.server.pols(["update", sandbox.name, "--screen", "1281x801"]);
  for (const desktop of desktops) await expect(desktop.screen).toHaveJSProperty("width", 1281);
  for (const one of seen) await expectMoreFrames(one);
  await toggleScrolling(sandbox);
  for (const desktop of desktops) await expect.poll(() => differences(desktop)).toBe(0);
  expect(seen.map((one) => one.first.length)).toEqual([1, 1]);

  await Promise.all([member.close(), watcher.close()]);
  await expect.poll(encoders).toBe(0);
});

test("a viewer that stalls holds up nobody, and comes back", async ({ member, newBrowser }) => {
  const slow = await newBrowser();
  const [fast, stalled] = [follow(member), follow(slow)];
  await DesktopPane.open(member, sandbox.page("desktop"));
  const desktop = await DesktopPane.open(slow, (await sandbox.share("--view-only")).url);
  await toggleScrolling(sandbox);
  await expectMoreFrames(stalled);

  const hide = (hidden: boolean) =>
    slow.evaluate((value) => {
      Object.defineProperty(document, "hidden", { value, configurable: true });
      document.dispatchEvent(new Event("visibilitychange"));
    }, hidden);
  await hide(true);
  const before = { ...stalled };
  await expectMoreFrames(fast, 60);
  expect(stalled.frames - before.frames).toBeLessThan(25);
  await hide(false);
  await expect.poll(() => stalled.keyframes).toBeGreaterThan(before.keyframes);
  await expectMoreFrames(stalled);
  await toggleScrolling(sandbox);
  await expect.poll(() => differences(desktop)).toBe(0);
});

test("a private entry and a revoked link end the video", async ({ member, newBrowser }) => {
  const watcher = await newBrowser();
  const [holder, watched] = [follow(member), follow(watcher)];
  const link = await sandbox.share("--view-only");
  await DesktopPane.open(member, sandbox.page("desktop"));
  const desktop = await DesktopPane.open(watcher, link.url);
  await toggleScrolling(sandbox);
  await expectMoreFrames(watched);

  await button(member, "Take control").click();
  await button(member, "Private entry").click();
  await expect(desktop.connection).toHaveText("Paused");
  const bytes = watched.bytes;
  await expectMoreFrames(holder, 40);
  expect(watched.bytes).toBe(bytes);
  await button(member, "Hand back").click();
  await expectMoreFrames(watched);
  expect(watched.first).toEqual([true, true]);

  await sandbox.server.pols(["share", "revoke", link.id]);
  await expect(watcher.getByRole("heading", { name: /revoked/ })).toBeVisible();
  const frames = watched.frames;
  await expectMoreFrames(holder);
  expect(watched.frames).toBe(frames);
});

test("plain VNC serves a browser without a decoder, stock noVNC, and a sandbox whose encoder fails", async ({
  newBrowser,
}) => {
  const link = await sandbox.share("--view-only");
  const watch = async (
    script: string,
    open = (page: Page): Promise<unknown> => DesktopPane.open(page, link.url),
  ) => {
    const page = await newBrowser();
    const seen = follow(page);
    await page.addInitScript(script);
    await open(page);
    await toggleScrolling(sandbox);
    await expect.poll(() => seen.bytes).toBeGreaterThan(8 << 20);
    await toggleScrolling(sandbox);
    await page.close();
    return seen.frames;
  };
  expect(await watch("delete window.VideoDecoder")).toBe(0);
  expect(await watch("", (page) => openStockNoVnc(page, link))).toBe(0);
  // noVNC's own test frame is small, and still decodes.
  const breaksFrames = `window.EncodedVideoChunk = new Proxy(EncodedVideoChunk, {
    construct: (Chunk, [init]) => new Chunk({ ...init, data: init.data.length > 5000 ? init.data.slice(0, 12) : init.data }) })`;
  expect(await watch(breaksFrames)).toBeLessThan(12);
  await sandbox.sh("sudo ln -sf /bin/false /usr/bin/ffmpeg");
  expect(await watch("")).toBe(0);
});
