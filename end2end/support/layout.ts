import type { Page } from "@playwright/test";
import { hydrated } from "./console.ts";

/** Chromium's score for how much moved between the server's HTML and the hydrated page. */
export async function shiftOnHydration(page: Page, url: string): Promise<number> {
  let release: () => void = () => undefined;
  const released = new Promise<void>((resolve) => (release = resolve));
  await page.route("**/frontend_bg.wasm", (route) => released.then(() => route.continue()), { times: 1 });
  // Newer figures, a screen that connects, and the clock's ticks are not hydration's doing.
  await page.addInitScript("window.setInterval = () => 0");
  // No socket opens. noVNC asks for these properties, and so refuses Playwright's own stand-in.
  await page.addInitScript(`window.WebSocket = class extends EventTarget {
    binaryType = ""; protocol = ""; readyState = 0; onopen; onmessage; onerror;
    send() {} close() {}
    static CONNECTING = 0; static OPEN = 1; static CLOSING = 2; static CLOSED = 3;
  }`);
  await page.goto(url, { waitUntil: "commit" });
  await page.waitForFunction(() => document.readyState !== "loading" && document.styleSheets.length > 0);
  const settle = () =>
    page.evaluate(async () => {
      for (let frame = 0; frame < 10; frame++) {
        await new Promise(requestAnimationFrame);
        await document.fonts.ready;
      }
    });
  await settle();
  const shifts = await page.evaluateHandle(() => {
    const shifts: PerformanceEntry[] = [];
    new PerformanceObserver((list) => shifts.push(...list.getEntries())).observe({ type: "layout-shift" });
    return shifts as (PerformanceEntry & { value: number })[];
  });
  release();
  await hydrated(page);
  await settle();
  return shifts.evaluate((shifts) => shifts.reduce((total, { value }) => total + value, 0));
}
