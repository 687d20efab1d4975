import { join } from "node:path";
import axe from "axe-core";
import { expect, type Page } from "@playwright/test";

const WCAG = ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa", "wcag22aa"];

let pictured = 0;

/** With POLS_SCREENSHOTS set to a folder, each page that is checked is also saved there. */
async function picture(page: Page, form: string): Promise<void> {
  const folder = process.env.POLS_SCREENSHOTS;
  const name = `${process.pid}-${++pictured}${new URL(page.url()).pathname.replaceAll("/", "-")}-${form}.png`;
  if (folder) await page.screenshot({ path: join(folder, name), fullPage: true });
}

/** Checks the page as it stands in both themes, and that it fits a phone. */
export async function check(page: Page): Promise<void> {
  await page.evaluate(axe.source);
  for (const colorScheme of ["light", "dark"] as const) {
    await page.emulateMedia({ colorScheme, reducedMotion: "reduce" });
    const violations = await page.evaluate(async (tags) => {
      const results = await (window as unknown as { axe: typeof axe }).axe.run({
        runOnly: tags,
        preload: false,
        // A frame holds a sandbox's own app.
        iframes: false,
      });
      return results.violations.flatMap(({ id, nodes }) =>
        nodes.map((node) => `${id}: ${node.html} ${node.failureSummary ?? ""}`),
      );
    }, WCAG);
    expect.soft(violations, `${page.url()} in the ${colorScheme} theme`).toEqual([]);
    await picture(page, colorScheme);
  }
  await page.setViewportSize({ width: 390, height: 844 });
  await expect
    .poll(() => page.evaluate(() => document.documentElement.scrollWidth), `${page.url()} on a phone`)
    .toBe(390);
  await picture(page, "phone");
  await page.setViewportSize({ width: 1440, height: 900 });
}
