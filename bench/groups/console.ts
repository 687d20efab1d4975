// Whether the console stays smooth and current under load.

import { setTimeout as sleep } from "node:timers/promises";
import { expect, type Page } from "@playwright/test";
import { DesktopPane, link, step, TerminalPane, visit } from "../../end2end/support/console.ts";
import { Sandbox } from "../../end2end/support/sandbox.ts";
import { apiOf, NO_RATE_LIMIT } from "../support/api.ts";
import { type Lab, NO_POOL } from "../support/lab.ts";
import type { Result } from "../support/report.ts";
import { tabsOf } from "../support/tabs.ts";
import { range, repeat } from "../support/turns.ts";

const [SANDBOXES, TABS, ROUNDS] = [500, 500, 5];

/** Playwright's locators run in the page, where their own search would count as its tasks. */
async function until(page: Page, isSo: () => boolean): Promise<void> {
  await expect.poll(() => page.evaluate(isSo), { timeout: 45_000 }).toBe(true);
}

/** The longest task after the first paint, in each of several visits that do `work`. 0 stands for none over 50 ms. */
function longestTasks(page: Page, url: string, work: () => Promise<void>): Promise<number[]> {
  return repeat(ROUNDS, async () => {
    await page.goto(url);
    await until(page, () => "hydrated" in document.documentElement.dataset);
    await work();
    return page.evaluate(() => {
      const painted = performance.getEntriesByName("first-paint")[0]?.startTime ?? 0;
      const entries = (type: string) => {
        const observer = new PerformanceObserver(() => undefined);
        observer.observe({ type, buffered: true });
        return observer.takeRecords() as (PerformanceEntry & { renderStart?: number })[];
      };
      // Chromium reports no long task for style, layout and paint without a script.
      const rendering = entries("long-animation-frame").map(({ startTime, duration, renderStart = 0 }) => ({
        startTime: renderStart,
        duration: startTime + duration - renderStart,
      }));
      const later = [...entries("longtask"), ...rendering].filter((task) => task.startTime > painted);
      return Math.max(0, ...later.map((task) => task.duration).filter((duration) => duration >= 50));
    });
  });
}

const smooth = (what: string, samples: number[]): Result => ({
  work: `Longest task over 50 ms: ${what}`,
  unit: "ms",
  samples,
  target: { most: 0 },
  judgedBy: "p95",
});

export async function busy(lab: Lab): Promise<Result[]> {
  const server = await lab.server(...NO_POOL, ...NO_RATE_LIMIT);
  const api = apiOf(server);
  const names = range(SANDBOXES).map((index) => `bench-${index}`);
  for (const name of names) await server.pols(["new", name, "--size", "small", "--label", "job=bench"]);
  const page = await lab.page(server);
  const stop = new AbortController();
  const working = (async () => {
    // Every other step is in a row of the first page.
    for (let count = 0; count < 100_000 && !stop.signal.aborted; count++) {
      const name = names.at(-1 - (((count * 7) >> 1) % (count % 2 ? 50 : SANDBOXES)));
      await Promise.all([
        api("POST", `/sandboxes/${name}/exec`, { command: ["echo", `step-${count}`] }),
        sleep(50),
      ]);
    }
  })();
  // The last boots and the browser's own start still fill the cores, which stretches any task.
  await sleep(20_000);
  const samples = await longestTasks(page, `${server.url}/sandboxes`, async () => {
    const rows = () => page.evaluate(() => document.querySelector("tbody")?.textContent);
    const before = await rows();
    await sleep(12_000);
    expect(await rows()).not.toBe(before);
  }).finally(() => stop.abort());
  await working;
  expect(await api("GET", "/stats")).toMatchObject({ running: SANDBOXES });
  return [smooth(`the list with ${SANDBOXES} active sandboxes`, samples)];
}

export async function reading(lab: Lab): Promise<Result[]> {
  const server = await lab.server(...NO_POOL);
  const [sandbox, page] = [await Sandbox.create(server, "bench"), await lab.page(server)];
  await sandbox.sh(
    `seq 5000 | sed 's/.*/def case_&(items): return sum(item.price * & for item in items)  # "&"/' >big.py`,
  );
  const diff = await longestTasks(page, sandbox.page("changes"), async () => {
    await until(page, () => document.getElementsByTagName("ins").length === 5000);
    await page.mouse.move(900, 600);
    for (let turn = 0; turn < 60; turn++) await Promise.all([page.mouse.wheel(0, 2000), sleep(100)]);
    // Only lines near the window are coloured.
    await until(page, () => !!document.getElementsByTagName("ins")[4999]?.querySelector(".hljs-keyword"));
  });

  await server.sql(`
    WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 100000)
    INSERT INTO events (org_id, sandbox_id, at, kind, operation, actor, detail, exit_code)
    SELECT org_id, id, (SELECT MAX(at) FROM events) + n * 1000, 'command', 'command.exit', 'Owner', 'make case-' || n, 0
    FROM numbers, sandboxes;`);
  const history = await longestTasks(page, sandbox.page("history"), async () => {
    const axis = page.getByRole("slider", { name: "Position" });
    for (const x of [100, 300, 500, 700]) {
      const before = await step(page, /./).first().innerText();
      await axis.click({ position: { x, y: 10 } });
      await expect(step(page, /./).first()).not.toHaveText(before, { useInnerText: true });
    }
  });

  const sockets: unknown[] = [];
  await TerminalPane.open(page, `${sandbox.page()}?panes=desktop,terminal`);
  await expect(new DesktopPane(page).connection).toHaveText("Live");
  page.on("websocket", (socket) => sockets.push(socket));
  for (const tab of range(ROUNDS).flatMap(() => ["Changes", "History", "Files", "Settings", "Live"])) {
    await link(page, tab).click();
    await sleep(300);
  }
  await expect(new DesktopPane(page).screen).toBeVisible();
  return [
    smooth("a diff of 5,000 lines", diff),
    smooth("History with 100,000 steps", history),
    {
      work: `Reconnections in ${5 * ROUNDS} moves between tabs`,
      unit: "",
      samples: [sockets.length],
      target: { most: 0 },
    },
  ];
}

export async function news(lab: Lab): Promise<Result[]> {
  // One person stands in for all of them.
  const server = await lab.server(...NO_POOL, ...NO_RATE_LIMIT);
  await Sandbox.create(server, "bench");
  const { open, failures } = await tabsOf(lab, server);
  const [tabs, page] = [await repeat(TABS, open), await lab.page(server)];
  await visit(page, `${server.url}/sandboxes`);
  const samples = await repeat(30, async (round) => {
    await sleep(Math.random() * 1000);
    const text = `round-${round}.`;
    const shown = page.waitForFunction(
      (text) => document.body.textContent.includes(text) && Date.now(),
      text,
      { polling: 5 },
    );
    const began = Date.now();
    await apiOf(server)("POST", "/sandboxes/bench/exec", { command: ["sh", "-c", `sleep 1 # ${text}`] });
    return Number(await (await shown).jsonValue()) - began;
  });
  for (const tab of tabs) tab.close();
  expect(failures).toEqual([]);
  return [
    {
      work: `A step's start until it is on the list, with ${TABS} tabs`,
      unit: "ms",
      samples,
      target: { most: 1000 },
      judgedBy: "p95",
    },
  ];
}
