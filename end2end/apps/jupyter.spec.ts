import { expect } from "@playwright/test";
import { button } from "../support/console.ts";
import { ACCESSES, test } from "./fixtures.ts";
import { pipInstall } from "./install.ts";

const TOKEN = /\?token=(\w+)/;

let enter: string;

test.beforeAll(async ({ sandbox }) => {
  enter = await pipInstall(sandbox, "jupyter", "jupyterlab");
});

for (const access of ACCESSES)
  test(`JupyterLab: a cell runs in a kernel (${access})`, async ({ start, open }) => {
    // Otherwise it reopens the last test's notebook, and starts the desktop's browser.
    const output = await start(8888, `${enter} && rm -rf ~/.jupyter && jupyter lab --no-browser`);
    await expect.poll(output).toMatch(TOKEN);
    const { page } = await open(access, 8888);
    await page.getByLabel("Password or token").fill(TOKEN.exec(await output())?.[1] ?? "");
    await button(page, "Log in").click();

    await page.locator('.jp-LauncherCard[data-category="Notebook"]').click();
    await expect(page.getByText("Python 3 (ipykernel) | Idle")).toBeVisible();
    const cell = page.locator(".jp-Notebook").getByRole("textbox");
    await cell.fill("print('The answer is', 6 * 7)");
    await cell.press("Shift+Enter");
    await expect(page.getByText("The answer is 42")).toBeVisible();
  });
