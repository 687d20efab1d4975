import { createHmac } from "node:crypto";
import { expect, type Page } from "@playwright/test";
import { check } from "../support/accessibility.ts";
import { button, heading, hydrated, link, logIn, region, textbox, visit } from "../support/console.ts";
import { refusal, SERVER_AWAY, test } from "../support/fixtures.ts";
import { ACCOUNT } from "../support/server.ts";
import { invite, join, PASSWORD } from "../support/team.ts";

const dialog = (page: Page) => page.getByRole("dialog");

async function givePassword(page: Page, name: string, password: string): Promise<void> {
  await textbox(page, "Email").fill(`${name}@example.test`);
  await page.getByLabel("Password").fill(password);
  await button(page, "Log in").click();
}

/** RFC 6238, for the time step `ahead` steps from now. */
function totp(base32: string, ahead = 0): string {
  const digits = Array.from(base32, (c) => "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567".indexOf(c));
  const bits = digits.map((digit) => digit.toString(2).padStart(5, "0")).join("");
  const key = Buffer.from((bits.match(/.{8}/g) ?? []).map((byte) => parseInt(byte, 2)));
  const step = Buffer.alloc(8);
  step.writeBigUInt64BE(BigInt(Math.floor(Date.now() / 30_000) + ahead));
  const mac = createHmac("sha1", key).update(step).digest();
  return String((mac.readUInt32BE(mac.readUInt8(19) & 15) & 0x7fffffff) % 1e6).padStart(6, "0");
}

test("an invitation admits one person, whose open page follows their role and their removal", async ({
  member: owner,
  newBrowser,
  server,
  allowedComplaints,
}) => {
  allowedComplaints.push(refusal(401), SERVER_AWAY);
  const invitation = await invite(owner, server, "guest", "Viewer");
  const guest = await newBrowser();
  await join(guest, invitation, "guest");
  expect((await fetch(invitation)).status).toBe(404);
  await hydrated(guest);
  await expect(button(guest, "New sandbox")).toHaveAccessibleDescription("Viewers cannot create sandboxes.");
  await expect(link(guest, "System")).toHaveCount(0);
  expect((await guest.request.get(`${server.url}/system`)).status()).toBe(403);
  await expect(button(owner, "Leave")).toHaveAccessibleDescription("Make someone else an owner first.");

  await button(owner, "Change role of guest").click();
  await owner.getByRole("radio", { name: /^Member/ }).check();
  await button(owner, "Save role").click();
  await expect(button(guest, "New sandbox")).toBeEnabled();

  await button(owner, "Remove guest").click();
  await button(owner, "Remove member").click();
  await expect(heading(guest, "Log in")).toBeVisible();
  await expect(region(owner, "Members")).not.toContainText("guest");
});

test("two-step login asks for a code, takes a recovery code once, and yields to a reset link", async ({
  member: operator,
  newBrowser,
  server,
  allowedComplaints,
}) => {
  allowedComplaints.push(refusal(401), refusal(403), SERVER_AWAY);
  const page = await newBrowser();
  await join(page, await invite(operator, server, "careful", "Member"), "careful");
  await visit(page, `${server.url}/account`);
  await link(page, "Set up two-step login").click();
  const key = await textbox(page, "Authenticator key").inputValue();
  await textbox(page, "Code").fill(totp(key));
  await textbox(page, "Current password").fill(PASSWORD);
  await button(page, "Turn on").click();
  const codes = page.getByRole("list", { name: "Recovery codes" }).getByRole("listitem");
  await expect(codes).toHaveCount(10);
  const recovery = await codes.first().innerText();

  const tryCode = async (code: string) => {
    const other = await newBrowser({ javaScriptEnabled: false });
    await other.goto(`${server.url}/usage`);
    await givePassword(other, "careful", PASSWORD);
    await textbox(other, "Code").fill(code);
    await button(other, "Continue").click();
    return other;
  };
  await expect(heading(await tryCode(totp(key, 1)), "Usage")).toBeVisible();
  await expect(heading(await tryCode(recovery), "Usage")).toBeVisible();
  await expect((await tryCode(recovery)).getByRole("alert")).toContainText("already used");

  await visit(operator, `${server.url}/system`);
  await button(operator, "Reset link for careful").click();
  await button(operator, "Make link").click();
  const rescued = await newBrowser();
  await visit(rescued, await textbox(operator, "Reset link").inputValue());
  await textbox(rescued, "New password").fill("a third long password");
  await button(rescued, "Set password").click();
  await expect(heading(page, "Log in")).toBeVisible();
  await givePassword(rescued, "careful", "a third long password");
  await expect(heading(rescued, "Sandboxes")).toBeVisible();
});

test("a key made read-only and with one scope can do nothing else", async ({ member, server, sandbox }) => {
  await visit(member, `${server.url}/account`);
  await button(member, "New API key").click();
  await textbox(member, "Name").fill("dashboard");
  await member.getByRole("radio", { name: /^Read only/ }).check();
  await member.getByRole("combobox", { name: "Expires" }).selectOption("In 7 days");
  await member.getByText("Choose its scopes").click();
  await member.getByRole("checkbox", { name: /^Records/ }).check();
  await button(member, "Create key").click();
  const headers = { authorization: `Bearer ${await textbox(member, "New API key").inputValue()}` };
  const ask = async (method: string, path: string) =>
    (await fetch(`${server.url}/api/v1${path}`, { method, headers })).status;
  expect([await ask("GET", "/usage"), await ask("GET", "/volumes")]).toEqual([200, 403]);
  expect(await ask("POST", `/sandboxes/${sandbox.name}/stop`)).toBe(403);
  await expect(region(member, "API keys")).toContainText(/Read only.*Records.*Expires in 7 days/);
});

test("a second org has its own sandboxes, and shows its quota and its ceiling when they refuse", async ({
  newBrowser,
  server,
  sandbox,
  allowedComplaints,
}) => {
  allowedComplaints.push(refusal(400), refusal(401), refusal(403), refusal(409));
  const page = await newBrowser();
  await logIn(page, server);
  await visit(page, `${server.url}/system`);
  await button(page, "New organization").click();
  await textbox(page, "Name").fill("Second");
  await button(page, "Create organization").click();
  await button(page, "Set quota of Second").click();
  await page.getByRole("spinbutton", { name: "Memory in GiB" }).fill("4");
  await button(page, "Save quota").click();
  await expect(region(page, "Organizations")).toContainText("0 B of 4 GiB");
  await button(page, "Account menu").click();
  await button(page, "Second").click();
  await expect(button(page, "Start your first agent")).toBeVisible();

  await visit(page, `${server.url}/settings`);
  await textbox(page, "Ceiling").fill("none");
  await button(page, "Save the network policy").click();
  await expect(page.getByText("Saved.")).toBeVisible();
  await link(page, "Sandboxes").click();
  await button(page, "New sandbox").click();
  await expect(dialog(page)).toContainText("0 B of 4 GiB");
  await button(page, "Create sandbox").click();
  await expect(page.getByRole("alert")).toContainText("quota is 4 GiB");
  await page.getByRole("radio", { name: /^Small/ }).check();
  await page.getByText("Secrets, network, volumes and limits").click();
  await textbox(page, "Network").fill("open");
  await button(page, "Create sandbox").click();
  await expect(page.getByRole("alert")).toContainText("ceiling");

  await visit(page, `${server.url}/settings`);
  await button(page, "Delete").click();
  await textbox(page, "Type its name to confirm").fill("Second");
  await button(page, "Delete organization").click();
  await expect(link(page, sandbox.name)).toBeVisible();
});

test("secrets ticked on the create and fork forms reach the sandboxes", async ({ member, server }) => {
  const headers = { authorization: `Bearer ${server.apiKey ?? ""}`, "content-type": "application/json" };
  for (const name of ["FIRST", "SECOND"]) {
    const body = JSON.stringify({ value: name.toLowerCase() });
    expect((await fetch(`${server.url}/api/v1/secrets/${name}`, { method: "PUT", headers, body })).ok).toBe(
      true,
    );
  }
  const seenBy = async (name: string) => {
    await expect(heading(member, name)).toBeVisible();
    await expect(member.getByRole("status", { name: "State" })).toHaveText("Running");
    return server.pols(["exec", name, "--", "sh", "-c", 'printf "$FIRST,$SECOND"']);
  };
  await visit(member, `${server.url}/sandboxes`);
  await button(member, "New sandbox").click();
  await textbox(member, "Name").fill("keeper");
  await member.getByText("Secrets, network, volumes and limits").click();
  await member.getByRole("checkbox", { name: /^FIRST/ }).check();
  await button(member, "Create sandbox").click();
  expect(await seenBy("keeper")).toBe("first,");
  await button(member, "More actions").click();
  await button(member, "Fork").click();
  await textbox(member, "Name").fill("heir");
  await member.getByRole("checkbox", { name: /^SECOND/ }).check();
  await button(member, "Fork sandbox").click();
  expect(await seenBy("heir")).toBe("first,second");
  for (const name of ["keeper", "heir"]) await server.pols(["rm", name, "--yes"]);
});

test("a key that is made for administration lists invitations, and creates no sandbox", async ({
  member,
  server,
}) => {
  await visit(member, `${server.url}/account`);
  await button(member, "New API key").click();
  await textbox(member.getByRole("dialog"), "Name").fill("provisioning");
  await member.getByRole("radio", { name: /^Administration/ }).check();
  await check(member);
  await button(member, "Create key").click();
  const headers = { authorization: `Bearer ${await textbox(member, "New API key").inputValue()}` };
  expect((await fetch(`${server.url}/api/v1/invitations`, { headers })).status).toBe(200);
  expect((await fetch(`${server.url}/api/v1/sandboxes`, { method: "POST", headers })).status).toBe(403);
});

test("a member's invitation says what it does to their role, and their other org outlasts a removal", async ({
  ownServer: server,
  newBrowser,
  allowedComplaints,
}) => {
  allowedComplaints.push(refusal(401), SERVER_AWAY);
  const [owner, page] = [await newBrowser(), await newBrowser()];
  await logIn(owner, server);
  await join(page, await invite(owner, server, "twice", "Viewer"), "twice");
  await visit(page, await invite(owner, server, "raised", "Member"));
  await expect(page.getByText("changes your role from viewer to member")).toBeVisible();
  await check(page);
  await button(page, "Accept invitation").click();
  await expect(button(page, "New sandbox")).toBeEnabled();
  await visit(page, await invite(owner, server, "lowered", "Viewer"));
  await expect(page.getByText("You keep that role")).toBeVisible();

  const form = { name: "OWN", kind: "env", access: "personal", hidden_value: "a value" };
  await expect(
    await page.request.post(`${server.url}/fn/add_secret`, { form, headers: { origin: server.url } }),
  ).toBeOK();
  await button(owner, "Change role of twice").click();
  await owner.getByRole("radio", { name: /^Viewer/ }).check();
  await button(owner, "Save role").click();
  await expect(owner.getByText("Changed the role.")).toBeVisible();
  await visit(page, `${server.url}/vault`);
  await button(page, "Actions for OWN").click();
  await button(page, "Delete").click();
  await dialog(page)
    .getByRole("button", { name: /^Delete/ })
    .click();
  await expect(heading(page, "The vault is empty")).toBeVisible();

  // A second org of the same name.
  await visit(owner, `${server.url}/system`);
  await button(owner, "New organization").click();
  await textbox(owner, "Name").fill(ACCOUNT.org);
  await button(owner, "Create organization").click();
  // The menu is built anew, closed, when the page hears of the org.
  await expect(owner.getByRole("banner")).toContainText(/Example \(\w{4}\)/);
  await button(owner, "Account menu").click();
  const orgs = owner.getByRole("group", { name: "Organizations" }).getByRole("button");
  await expect(orgs).toHaveText([/^Example \(\w{4}\)$/, /^Example \(\w{4}\)$/]);
  await orgs.and(owner.locator(":not([aria-current])")).click();
  await expect(heading(owner, "Sandboxes")).toBeVisible();
  await visit(page, await invite(owner, server, "elsewhere", "Member"));
  await button(page, "Accept invitation").click();
  await expect(button(page, "New sandbox")).toBeEnabled();
  await button(owner, "Remove twice").click();
  await button(owner, "Remove member").click();
  await expect(button(page, "New sandbox")).toHaveAccessibleDescription("Viewers cannot create sandboxes.");
});
