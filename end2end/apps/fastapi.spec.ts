import { execFileSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { basename } from "node:path";
import { expect, type Route } from "@playwright/test";
import { button, heading, link } from "../support/console.ts";
import { ACCESSES, downloaded, test } from "./fixtures.ts";
import { copyProject, pipInstall } from "./install.ts";

/** /docs takes Swagger UI from a CDN, which serves the files of this package. */
function serveSwaggerUi(route: Route): Promise<void> {
  const tarball =
    readdirSync(downloaded("tarballs")).find((name) => name.startsWith("swagger-ui-dist")) ?? "";
  const file = basename(route.request().url());
  return route.fulfill({
    contentType: file.endsWith(".css") ? "text/css" : "text/javascript; charset=utf-8",
    body: execFileSync("tar", ["-xOf", downloaded(`tarballs/${tarball}`), `package/${file}`], {
      maxBuffer: 16 << 20,
    }),
  });
}

let enter: string;

test.beforeAll(async ({ sandbox }) => {
  enter = await pipInstall(sandbox, "fastapi", "fastapi[standard]");
  await copyProject(sandbox, "fastapi");
});

for (const access of ACCESSES)
  test(`FastAPI: url_for, redirects, a stream and /docs (${access})`, async ({ sandbox, start, open }) => {
    await start(8000, `${enter} && fastapi dev main.py`);
    const { page, origin } = await open(access, 8000);
    await expect(heading(page, "Home")).toBeVisible();
    await expect(link(page, "Item")).toHaveAttribute("href", `${origin}/items/1`);

    for (const [name, id] of Object.entries({ Item: 1, Redirect: 2, "Extra slash": 3 }))
      await test.step(name, async () => {
        await link(page, name).click();
        await expect(page.getByText(`{"item_id":${id}}`)).toBeVisible();
        await expect(page).toHaveURL(`${origin}/items/${id}`);
        await page.goto(origin);
      });

    await test.step("a stream's first piece shows before its last is written", async () => {
      await link(page, "Stream").click();
      await expect(page.getByRole("paragraph")).toHaveText(["The first piece"]);
      await sandbox.sh("touch fastapi/seen");
      await expect(page.getByRole("paragraph")).toHaveText(["The first piece", "The last piece"]);
    });

    await test.step("/docs calls the API", async () => {
      await page.route("**/swagger-ui-dist@*/*", serveSwaggerUi);
      await page.goto(`${origin}/docs`);
      await page.getByText("Place Order").click();
      await button(page, "Try it out").click();
      await button(page, "Execute").click();
      await expect(page.getByText('"order": "placed"')).toBeVisible();
    });
  });
