// A page stays smooth because what it holds and reads does not grow with the data. Timings are in scripts/bench.

import { expect, type Page } from "@playwright/test";
import { button, entry, heading, hydrated, link, logIn, region, step, textbox } from "../support/console.ts";
import { test } from "../support/fixtures.ts";
import { Sandbox } from "../support/sandbox.ts";

const numbers = (count: number) =>
  `WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < ${count})`;

async function expectSmall(page: Page, url: string): Promise<void> {
  const html = await (await page.goto(url))?.body();
  await hydrated(page);
  expect(await page.locator("*").count(), url).toBeLessThan(7000);
  expect(html?.length, url).toBeLessThan(600 << 10);
}

test("pages are bounded with 1,000 sandboxes, 50,000 files, a full vault and 100,000 steps", async ({
  ownServer: server,
  newBrowser,
}) => {
  const sandbox = await Sandbox.create(server, "busy");
  await sandbox.sh("mkdir many; cd many; seq -w 50000 | xargs touch");
  await server.sql(`
    ${numbers(999)} INSERT INTO sandboxes (id, org_id, owner_id, name, cpus, memory_bytes, disk_bytes, runtime, image, egress,
        disk_made, status, desired_state, ephemeral, no_root, created_at, status_changed_at)
      SELECT printf('sbx-%012d', n), org_id, owner_id, 'idle-' || n, cpus, memory_bytes, disk_bytes, runtime, image, egress,
        FALSE, 'stopped', 'stopped', FALSE, FALSE, created_at, created_at FROM numbers, (SELECT * FROM sandboxes LIMIT 1);
    ${numbers(100_000)} INSERT INTO events (org_id, sandbox_id, at, kind, operation, actor, detail)
      SELECT org_id, id, created_at - (100000 - n) * 1000, 'command', 'command.exit', 'Owner', 'make case-' || n || '.'
        FROM numbers, (SELECT * FROM sandboxes WHERE name = 'busy');`);
  const page = await newBrowser();
  await logIn(page, server);

  await expectSmall(page, `${server.url}/sandboxes`);
  await expect(page.getByText("999 not running")).toBeVisible();
  await page.getByRole("searchbox").pressSequentially("idle-123");
  await expect(page.getByRole("table", { name: "Sandboxes" }).locator("tbody tr")).toHaveCount(1);

  await expectSmall(page, sandbox.page("files?path=many"));
  await expect(page.getByText("200 of 50000 entries")).toBeVisible();
  await link(page, "Next page").click();
  await expect(entry(page, "00201")).toBeVisible();

  await expectSmall(page, sandbox.page("history"));
  await link(page, "Older steps").click();
  await expect(step(page, "make case-99900.")).toBeVisible();
  await expectSmall(page, sandbox.page("history?search=case-5000."));
  await step(page, "make case-5000.").click();
  await expect(region(page, "Step")).toContainText("make case-5000.");
  await expectSmall(page, page.url().replace(/search=[^&]*/, ""));
  await expect(step(page, "make case-5000.")).toBeInViewport();
  await expect(step(page, "make case-5001.")).toBeVisible();
  await page.getByRole("searchbox").pressSequentially("case-17.");
  await expect(step(page, /./)).toHaveText([/make case-17\./]);

  const values = Object.fromEntries(Array.from({ length: 2000 }, (_, n) => [`NAME_${n + 1000}`, "value"]));
  const headers = { authorization: `Bearer ${server.apiKey}` };
  await expect(
    await page.request.post(`${server.url}/api/v1/secrets`, { headers, data: { values } }),
  ).toBeOK();
  const entries = page.getByRole("table", { name: "Vault entries" }).locator("tbody tr");
  await expectSmall(page, `${server.url}/vault`);
  await link(page, "Next page").click();
  await expect(entries.first()).toContainText("NAME_1050");
  await page.getByRole("searchbox").pressSequentially("name_2999");
  await expect(entries).toHaveText([/NAME_2999/]);

  await expectSmall(page, `${server.url}/sandboxes/busy`);
  await button(page, "More actions").click();
  await button(page, "Fork").click();
  await textbox(page, "Other secrets").fill("NAME_2998, NAME_2999");
  await textbox(page, "Name").fill("with-secrets");
  await button(page, "Fork sandbox").click();
  await expect(heading(page, "with-secrets")).toBeVisible();
  expect(await server.json("get", "with-secrets")).toMatchObject({ secrets: ["NAME_2998", "NAME_2999"] });

  for (const tab of ["", "settings"]) await expectSmall(page, sandbox.page(tab));
  for (const path of ["sandboxes?view=wall", "activity", "usage", "connections"])
    await expectSmall(page, `${server.url}/${path}`);
});
