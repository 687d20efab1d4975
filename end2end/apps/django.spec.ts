import { expect } from "@playwright/test";
import { button, link } from "../support/console.ts";
import { ACCESSES, test } from "./fixtures.ts";
import { pipInstall } from "./install.ts";

const PASSWORD = "the admin's password";
const SITES = { stock: "as it is made", anyhost: "that allows any host" };

let enter: string;

test.beforeAll(async ({ sandbox }) => {
  enter = await pipInstall(sandbox, "django", "django");
  for (const site in SITES)
    await sandbox.sh(`${enter} && django-admin startproject ${site} && cd ${site} && python manage.py migrate &&
      DJANGO_SUPERUSER_PASSWORD="${PASSWORD}" python manage.py createsuperuser --no-input --username admin --email a@example.test`);
  // Many projects have this line, and with it Django never refuses a name.
  await sandbox.sh("cat >>django/anyhost/anyhost/settings.py", 'ALLOWED_HOSTS = ["*"]\n');
});

for (const [site, description] of Object.entries(SITES))
  for (const access of ACCESSES)
    test(`Django ${description}: the admin logs in and saves a form (${access})`, async ({ start, open }) => {
      await start(8000, `${enter} && cd ${site} && python manage.py runserver`);
      const { page, origin } = await open(access, 8000);
      await expect(page.getByRole("heading", { name: "The install worked successfully!" })).toBeVisible();

      await page.goto(`${origin}/admin`);
      await page.getByLabel("Username").fill("admin");
      await page.getByLabel("Password:").fill(PASSWORD);
      await button(page, "Log in").click();
      await expect(page.getByRole("heading", { level: 1 })).toHaveText("Site administration");

      await link(page, "Groups").click();
      await page.getByRole("link", { name: "Add group" }).click();
      await page.getByLabel("Name:").fill(`By ${access}`);
      await button(page, "Save").click();
      await expect(page.getByText(`The group “By ${access}” was added successfully.`)).toBeVisible();
      await expect(page).toHaveURL(`${origin}/admin/auth/group/`);
    });

// runserver gives static files to any name, so their success says nothing of the names that the site accepts.
test("Django loads when its first request is for a static file", async ({
  member,
  sandbox,
  start,
  publish,
}) => {
  await start(8000, `${enter} && cd stock && python manage.py runserver`);
  // Once pols has noticed the server, it has no reason to forget what it learns of it.
  await member.goto(sandbox.page());
  await expect(button(member, "Publish port 8000")).toBeVisible();
  const origin = await publish(8000, "private");

  await member.goto(`${origin}/static/admin/css/login.css`);
  await expect(member.getByText("LOGIN FORM")).toBeVisible();
  await member.goto(`${origin}/admin`);
  await expect(button(member, "Log in")).toBeVisible();
});
