import { expect } from "@playwright/test";
import { button, heading, textbox } from "../support/console.ts";
import { ACCESSES, test } from "./fixtures.ts";
import { npmInstall } from "./install.ts";

test.beforeEach(({ sandbox }) => npmInstall(sandbox, "next"));

for (const access of ACCESSES)
  test(`Next.js: hot reload and a server action (${access})`, async ({ sandbox, start, open }) => {
    const output = await start(3000, "cd next && npm run dev");
    const { page, origin } = await open(access, 3000);
    await expect(heading(page, "Hello, stranger")).toBeVisible();

    await button(page, "Before the edit: 0").click();
    await expect(button(page, "Before the edit: 1")).toBeVisible();
    await sandbox.sh("sed -i s/Before/After/ next/app/counter.js");
    // A full reload would lose the count.
    await expect(button(page, "After the edit: 1")).toBeVisible();

    await textbox(page, "Name").fill("Ada");
    await button(page, "Save").click();
    await expect(heading(page, "Hello, Ada")).toBeVisible();
    await expect(page).toHaveURL((url) => url.origin === origin && url.searchParams.has("saved"));
    expect(await output(), "no advice to change a setting").not.toContain("allowedDevOrigins");
  });
