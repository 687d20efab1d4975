import { expect } from "@playwright/test";
import { button, textbox } from "../support/console.ts";
import { ACCESSES, test } from "./fixtures.ts";
import { npmInstall } from "./install.ts";

const DEV = "cd vite && npm run dev";
const APIS = { "allows only localhost:5173": "http://localhost:5173", "reflects the origin": "" };

test.beforeEach(({ sandbox }) => npmInstall(sandbox, "vite"));

for (const access of ACCESSES) {
  test(`Vite: hot reload (${access})`, async ({ sandbox, start, open }) => {
    await start(5173, DEV);
    const { page } = await open(access, 5173);
    await expect(page.getByRole("heading")).toHaveText("Before the edit");
    await expect
      .poll(async () => (await page.consoleMessages()).map((message) => message.text()))
      .toContain("[vite] connected.");

    await textbox(page, "Name").fill("not reloaded");
    await sandbox.sh("sed -i s/Before/After/ vite/title.js");
    await expect(page.getByRole("heading")).toHaveText("After the edit");
    await expect(textbox(page, "Name")).toHaveValue("not reloaded");
  });

  // No page.route here: with one, Playwright answers preflights itself.
  for (const [description, allowed] of Object.entries(APIS))
    test(`Vite: a session with an API that ${description} (${access})`, async ({ start, open }) => {
      await start(3000, `cd vite && node api.js ${allowed}`);
      await start(5173, DEV);
      const { page } = await open(access, 5173, 3000);
      await expect(page.getByRole("heading")).toHaveText("Before the edit");

      await textbox(page, "Name").fill("Ada");
      await button(page, "Log in").click();
      await expect(page.getByRole("status")).toHaveText("Logged in");
      await button(page, "Who am I?").click();
      await expect(page.getByRole("status")).toHaveText("You are Ada");
    });
}
