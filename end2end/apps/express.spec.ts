import { createHash, randomBytes } from "node:crypto";
import { expect } from "@playwright/test";
import { button, textbox } from "../support/console.ts";
import { ACCESSES, test } from "./fixtures.ts";
import { npmInstall } from "./install.ts";

test.beforeAll(({ sandbox }) => npmInstall(sandbox, "express"));

// Under helmet's Referrer-Policy, a browser posts the app's own forms with `Origin: null`.
for (const access of ACCESSES)
  test(`Express with helmet: a form and an upload in one session (${access})`, async ({ start, open }) => {
    await start(3000, "cd express && node app.js");
    const { page, origin } = await open(access, 3000);
    await expect(page.getByRole("heading")).toHaveText("Hello, stranger");
    await textbox(page, "Name").fill("Ada");
    await button(page, "Save").click();
    await expect(page.getByRole("heading")).toHaveText("Hello, Ada");

    const buffer = randomBytes(5 << 20);
    await page.getByLabel("File").setInputFiles({ name: "photo.png", mimeType: "image/png", buffer });
    await button(page, "Upload").click();
    const digest = createHash("sha256").update(buffer).digest("hex");
    await expect(page.getByRole("paragraph")).toHaveText(`photo.png ${digest}`);
    await expect(page.getByRole("heading")).toHaveText("Hello, Ada");
    await expect(page).toHaveURL(`${origin}/`);
  });
