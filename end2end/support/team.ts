import { expect, type Page } from "@playwright/test";
import { button, heading, textbox, visit } from "./console.ts";
import type { Server } from "./server.ts";

export const PASSWORD = "another long password";

export async function invite(owner: Page, server: Server, name: string, role: string): Promise<string> {
  await visit(owner, `${server.url}/settings`);
  await button(owner, "Invite").click();
  await textbox(owner, "Who it is for").fill(name);
  await owner.getByRole("radio", { name: new RegExp(`^${role}`) }).check();
  await button(owner, "Create invitation").click();
  return textbox(
    owner.getByRole("listitem").filter({ hasText: `For ${name}` }),
    "Invitation link",
  ).inputValue();
}

export async function join(page: Page, invitation: string, name: string): Promise<void> {
  await page.goto(invitation);
  await textbox(page, "Your name").fill(name);
  await textbox(page, "Email").fill(`${name}@example.test`);
  await page.getByLabel("Password").fill(PASSWORD);
  await button(page, "Create account").click();
  await expect(heading(page, "Sandboxes")).toBeVisible();
}
