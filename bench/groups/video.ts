// A page that scrolls in the desktop's Chromium, seen over a slow network, against the stock noVNC and websockify.

import { setTimeout as sleep } from "node:timers/promises";
import { expect, type Page } from "@playwright/test";
import { button } from "../../end2end/support/console.ts";
import type { Sandbox } from "../../end2end/support/sandbox.ts";
import {
  KEY_SQUARE,
  OFFSET_BITS,
  SCROLLING_PAGE,
  showPage,
  toggleScrolling,
} from "../../end2end/support/scenes.ts";
import { startDesktop, startWebsockify, WEBSOCKIFY_PORT } from "../support/desktop.ts";
import { commandOf, cpuMillisOf } from "../support/host.ts";
import { cookieOf, type Lab, processesOf, VIEWPORT } from "../support/lab.ts";
import type { Result } from "../support/report.ts";
import { startSlowLink, THROUGH_SLOW_LINK } from "../support/slow-link.ts";
import { byTurns, repeat } from "../support/turns.ts";
import { Viewer } from "../support/viewer.ts";

const ROUNDS = 3;
const SECONDS = 8;
const STOCK = "noVNC, websockify";

interface Probe {
  /** When each update that covered most of the screen was shown. */
  frames: number[];
  lastUpdateAt: number;
  lastVideoAt: number;
  /** Called after each update, until it returns true. */
  watcher?: (picture: CanvasRenderingContext2D) => boolean;
}
declare const probe: Probe;

/** Runs in the page. Both viewers show an update by copying it from one canvas to another. */
function installProbe(): void {
  const probe: Probe = { frames: [], lastUpdateAt: 0, lastVideoAt: 0 };
  Object.assign(window, { probe });
  const { prototype } = CanvasRenderingContext2D;
  // eslint-disable-next-line @typescript-eslint/unbound-method -- the proxy passes `this` on
  prototype.drawImage = new Proxy(prototype.drawImage, {
    apply(draw, picture: CanvasRenderingContext2D, args: [unknown, ...number[]]) {
      Reflect.apply(draw, picture, args);
      if (args[0] instanceof VideoFrame) probe.lastVideoAt = performance.now();
      // The console asks for one pixel now and then, to see that the connection is alive.
      if (!(args[0] instanceof HTMLCanvasElement) || args[4] === 1) return;
      probe.lastUpdateAt = performance.now();
      if ((args[4] ?? 0) > 500) probe.frames.push(probe.lastUpdateAt);
      if (probe.watcher?.(picture)) delete probe.watcher;
    },
  });
}

/** From the key's event until the square that it turns is shown so. */
function keyToPictureMillis(page: Page): Promise<number> {
  return page.evaluate(async ({ x, y }) => {
    const canvas = [...document.querySelectorAll("canvas")].find(
      (canvas) => canvas.width > 1000 && !canvas.hidden,
    );
    const isWhite = () => (canvas?.getContext("2d")?.getImageData(x, y, 1, 1).data[1] ?? 0) > 127;
    const [before, began] = [isWhite(), performance.now()];
    for (const type of ["keydown", "keyup"])
      canvas?.dispatchEvent(new KeyboardEvent(type, { key: "x", code: "KeyX" }));
    await new Promise((shown, failed) => {
      probe.watcher = () => isWhite() !== before && (shown(null), true);
      setTimeout(() => failed(new Error("the key was never shown")), 30_000);
    });
    return performance.now() - began;
  }, KEY_SQUARE);
}

/** The next picture that is shown, and how far the page in it is scrolled. */
function nextPicture(page: Page): Promise<{ png: string; offset: number }> {
  return page.evaluate(
    ({ count, width, y }) =>
      new Promise((taken) => {
        probe.watcher = (picture) => {
          let offset = 0;
          for (let bit = 0; bit < count; bit++)
            if ((picture.getImageData((bit + 0.5) * width, y, 1, 1).data[1] ?? 0) > 127) offset += 1 << bit;
          taken({ png: picture.canvas.toDataURL().split(",")[1] ?? "", offset });
          return true;
        };
      }),
    OFFSET_BITS,
  );
}

/** Of brightness and colour together, against the page itself at that offset. */
async function similarity(
  sandbox: Sandbox,
  { png, offset }: { png: string; offset: number },
): Promise<number> {
  await sandbox.server.pols(["browser", "go", sandbox.name, `file:///tmp/scene.html#${offset}`]);
  const text = "crop=1700:800:160:200,format=yuv444p";
  const compare = `cat >/tmp/shown.png; pols-computer screenshot /tmp/true.png
    ffmpeg -i /tmp/shown.png -i /tmp/true.png -lavfi '[0]${text}[a];[1]${text}[b];[a][b]ssim' -f null - 2>&1`;
  return Number(/All:([\d.]+)/.exec(await sandbox.sh(compare, Buffer.from(png, "base64")))?.[1]);
}

async function millisToExact(page: Page): Promise<number> {
  await sleep(3000);
  return page.evaluate(() => probe.lastUpdateAt - probe.lastVideoAt);
}

export async function video(lab: Lab): Promise<Result[]> {
  const desktop = await startDesktop(lab, "cat");
  const { sandbox } = desktop;
  await showPage(sandbox, SCROLLING_PAGE);
  await startWebsockify(lab, desktop);
  const receivedBytes = await startSlowLink(lab, [sandbox.server.port, WEBSOCKIFY_PORT]);
  const browser = await lab.browser(THROUGH_SLOW_LINK);
  const encoderMillis = () =>
    cpuMillisOf(processesOf(sandbox.server).sandboxes.filter((pid) => commandOf(pid).includes("ffmpeg")));
  const all = { pols: [] as Record<string, number[]>[], stock: [] as Record<string, number[]>[] };

  const watch = async (side: keyof typeof all, url: string) => {
    const page = await browser.newPage({ viewport: VIEWPORT });
    await page.addInitScript(installProbe);
    await page.goto(url);
    if (side === "pols") await button(page, "Take control").click();
    await page.waitForFunction(() => probe.frames.length > 0);
    await toggleScrolling(sandbox);
    await sleep(3000);
    const [bytes, began] = [receivedBytes(), await page.evaluate(() => probe.frames.length)];
    await sleep(SECONDS * 1000);
    const frames = (await page.evaluate(() => probe.frames.length)) - began;
    const figures: Record<string, number[]> = {
      rate: [frames / SECONDS],
      size: [(receivedBytes() - bytes) / frames / 1000],
    };
    figures.key = await repeat(10, () =>
      sleep(100 + Math.random() * 200).then(() => keyToPictureMillis(page)),
    );
    const picture = await nextPicture(page);
    await sleep(1000);
    await toggleScrolling(sandbox);
    if (side === "pols") {
      figures.exact = [await millisToExact(page)];
      const [resting, worked] = [receivedBytes(), encoderMillis()];
      expect(worked, "the encoder should have run").toBeGreaterThan(0);
      await sleep(SECONDS * 1000);
      figures.rest = [(receivedBytes() - resting) / SECONDS];
      figures.encoder = [encoderMillis() - worked];
      await button(page, "Hand back").click();
      await button(page, "Take control").waitFor();
    }
    await page.close();
    figures.ssim = [await similarity(sandbox, picture)];
    all[side].push(figures);
    return 0;
  };
  await byTurns(ROUNDS, {
    pols: async () => watch("pols", (await sandbox.share()).url),
    stock: () => watch("stock", `http://localhost:${WEBSOCKIFY_PORT}/vnc.html?autoconnect=1&resize=scale`),
  });

  // The first round does not count.
  const samples = (side: keyof typeof all, name: string) =>
    all[side].slice(1).flatMap((round) => round[name] ?? []);
  const row = (work: string, name: string, unit: string, target?: Result["target"]): Result => {
    const theirs = samples("stock", name);
    return {
      work,
      unit,
      samples: samples("pols", name),
      ...(theirs.length > 0 && { peer: { name: STOCK, samples: theirs } }),
      target,
    };
  };
  return [
    row("Frames shown while a page scrolls", "rate", "a second", { least: 3 }),
    row("Bytes a frame", "size", "KB", { most: 0.2 }),
    row("SSIM of such a frame", "ssim", ""),
    row("Key to picture while it scrolls", "key", "ms", { most: 0.5 }),
    {
      work: "Last frame of video to exact picture, on loopback",
      unit: "ms",
      samples: await nearby(lab, sandbox),
      target: { most: 500 },
    },
    row("The same on the slow link", "exact", "ms", { most: 500 }),
    row("A screen at rest", "rest", "B/s", { most: 1000 }),
    row("The encoder's CPU meanwhile", "encoder", "ms", { most: 0 }),
    ...(await manyViewers(lab, sandbox)),
  ];
}

async function nearby(lab: Lab, sandbox: Sandbox): Promise<number[]> {
  const page = await (await lab.browser()).newPage({ viewport: VIEWPORT });
  await page.addInitScript(installProbe);
  await page.goto((await sandbox.share()).url);
  await page.waitForFunction(() => probe.frames.length > 0);
  const { exact } = await byTurns(ROUNDS, {
    async exact() {
      await toggleScrolling(sandbox);
      await sleep(2000);
      await toggleScrolling(sandbox);
      return millisToExact(page);
    },
  });
  await page.close();
  return exact;
}

async function manyViewers(lab: Lab, sandbox: Sandbox): Promise<Result[]> {
  const { server } = sandbox;
  const cookie = await cookieOf(await lab.page(server));
  const rates = { ten: [] as number[], one: [] as number[] };
  const cpuPercent = async (count: number, rates: number[]) => {
    const viewers = await repeat(count, () =>
      Viewer.connect(`${server.url}/ws/sandboxes/${sandbox.name}/desktop`, { cookie, video: true }),
    );
    for (const viewer of viewers) await viewer.follow();
    await expect.poll(() => viewers.every((viewer) => viewer.frames > 30), { timeout: 60_000 }).toBe(true);
    const { own, sandboxes } = processesOf(server);
    const [used, frames] = [cpuMillisOf([...own, ...sandboxes]), viewers.map((viewer) => viewer.frames)];
    await sleep(SECONDS * 1000);
    const percent = (cpuMillisOf([...own, ...sandboxes]) - used) / SECONDS / 10;
    rates.push(Math.min(...viewers.map((viewer, index) => viewer.frames - (frames[index] ?? 0))) / SECONDS);
    for (const viewer of viewers) viewer.close();
    return percent;
  };
  await toggleScrolling(sandbox);
  const { ten, one } = await byTurns(ROUNDS, {
    ten: () => cpuPercent(10, rates.ten),
    one: () => cpuPercent(1, rates.one),
  });
  const name = "one viewer";
  return [
    {
      work: "CPU of the sandbox and the server with 10 viewers",
      unit: "% of a core",
      samples: ten,
      peer: { name, samples: one },
      target: { most: 1.3 },
    },
    {
      work: "Frames that the slowest of them gets",
      unit: "a second",
      samples: rates.ten.slice(1),
      peer: { name, samples: rates.one.slice(1) },
    },
  ];
}
