// Debian's Firefox, over WebDriver BiDi. Playwright drives only a build of its own.

import { expect } from "@playwright/test";
import { launch, type Page } from "puppeteer-core";
import { test } from "../support/fixtures.ts";
import { findProgram } from "../support/programs.ts";
import { Sandbox } from "../support/sandbox.ts";
import { ACCOUNT, type Server } from "../support/server.ts";

const executablePath = findProgram("firefox-esr");
const HYDRATED = "html[data-hydrated]";
const PICTURE = "canvas[role=img]";

async function journey(page: Page, server: Server): Promise<void> {
  const sandbox = new Sandbox(server, "first");
  const press = (words: string) =>
    page
      .locator(
        `xpath/(//dialog[@open] | //main[not(//dialog[@open])])//*[self::a or self::button][normalize-space()="${words}"]`,
      )
      .click();
  const shows = (selector: string, text: string) =>
    expect
      .poll(() => page.$$eval(selector, (all) => all.map((one) => one.textContent).join()))
      .toContain(text);

  await page.goto(`${server.url}/login`);
  await page.waitForSelector(HYDRATED);
  await page.type("[name=email]", ACCOUNT.email);
  await page.type("[name=password]", ACCOUNT.password);
  await Promise.all([page.waitForNavigation(), press("Log in")]);
  await page.waitForSelector(HYDRATED);

  await press("Create a sandbox");
  await page.locator("dialog[open] [name=name]").fill(sandbox.name);
  await press("Create sandbox");
  await shows("[aria-label=State]", "Running");
  await press("Open the desktop");
  await shows("[aria-label='Desktop connection']", "Live");

  await sandbox.xterm("printf '\\e]11;blue\\a'; cat >typed");
  const blueOf = (canvas: HTMLCanvasElement) => canvas.getContext("2d")?.getImageData(600, 400, 1, 1).data[2];
  await expect.poll(() => page.$eval(PICTURE, blueOf)).toBeGreaterThan(200);
  await press("Take control");
  await shows("[aria-label='Desktop control']", "You");
  await page.click(PICTURE);
  await page.keyboard.type("By hand, 42!\n");
  await expect.poll(() => sandbox.read("typed")).toBe("By hand, 42!\n");
  await press("Hand back");

  await press("Terminal");
  await shows(".xterm-rows", "$");
  await page.click(".xterm");
  await page.keyboard.type("echo shell-$((6*7))\n");
  await shows(".xterm-rows", "shell-42");

  await sandbox.serve(
    3000,
    "mkdir site; echo '<h1>Framed</h1>' >site/index.html; python3 -m http.server -d site 3000",
  );
  await sandbox.publish(3000);
  await press("Preview");
  const framed = async () => page.frames()[1]?.evaluate(() => document.body.textContent);
  await expect.poll(() => framed().catch(() => "")).toContain("Framed");

  await press("Files");
  await shows("[aria-label=Files]", "typed");
  await press("typed");
  await shows(".cm-content", "By hand, 42!");
  await press("History");
  await shows("#steps", "Took control");
  await page.goto((await sandbox.share("--view-only")).url);
  await shows("[aria-label='Desktop connection']", "Live");
}

test("the main journey passes in Firefox", async ({ ownServer }) => {
  test.skip(executablePath === undefined, "firefox-esr is not installed");
  const browser = await launch({
    browser: "firefox",
    executablePath,
    defaultViewport: { width: 1440, height: 900 },
  });
  const failures: unknown[] = [];
  try {
    const page = await browser.newPage();
    page.setDefaultTimeout(90_000);
    page.on("pageerror", (failure) => failures.push(failure));
    await journey(page, ownServer);
  } finally {
    await browser.close();
  }
  expect(failures).toEqual([]);
});
