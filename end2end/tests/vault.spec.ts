import { expect, type Page } from "@playwright/test";
import { check } from "../support/accessibility.ts";
import { button, heading, link, region, textbox, visit } from "../support/console.ts";
import { refusal, test } from "../support/fixtures.ts";
import { Sandbox } from "../support/sandbox.ts";
import type { Server } from "../support/server.ts";

/** Every value in these tests holds it. */
const MARKER = "m4rker";

const dialog = (page: Page) => page.getByRole("dialog");
const row = (page: Page, text: string) => page.getByRole("row").filter({ hasText: text });
const choose = (page: Page, name: RegExp) => dialog(page).getByRole("radio", { name }).check();
const upload = (page: Page, buffer: Buffer) =>
  dialog(page).getByLabel("Or choose a file").setInputFiles({ name: "file", mimeType: "text/plain", buffer });

async function act(page: Page, entry: string, action: string): Promise<void> {
  await button(page, `Actions for ${entry}`).click();
  await button(page, action).click();
}

async function createSandbox(server: Server, request: { name: string } & Record<string, unknown>) {
  const response = await fetch(`${server.url}/api/v1/sandboxes?wait_seconds=120`, {
    method: "POST",
    headers: { authorization: `Bearer ${server.apiKey ?? ""}`, "content-type": "application/json" },
    body: JSON.stringify({ size: "small", ...request }),
  });
  expect(await response.json()).toMatchObject({ status: "running" });
  return new Sandbox(server, request.name);
}

test("what is stored, imported, replaced and deleted reaches a sandbox, and no value comes back", async ({
  member,
  server,
}) => {
  // Other tests share the server.
  for (const { id } of await server.json<{ id: string }[]>("vault", "ls"))
    await server.pols(["vault", "rm", id, "--yes"]);
  const answers: Promise<string>[] = [];
  member.on("response", (response) => {
    if (response.url().includes("/fn/")) answers.push(response.text().catch(() => ""));
  });
  await visit(member, `${server.url}/vault`);
  await expect(heading(member, "The vault is empty")).toBeVisible();

  await button(member, "Import .env").click();
  await textbox(member, "Paste its contents").fill(`GOOD=${MARKER}\nBAD="${MARKER}`);
  await expect(dialog(member).getByRole("alert")).toContainText("Line 2");
  await expect(button(member, "Import")).toBeDisabled();
  await upload(
    member,
    Buffer.from(`\uFEFFexport TOKEN="é $HOME ${MARKER}"\r\nOTHER=${MARKER}\r\n`, "utf16le"),
  );
  await expect(dialog(member).getByRole("listitem")).toHaveText([/OTHER\s*New/, /TOKEN\s*New/]);
  await expect(dialog(member)).toContainText("Line 1: The value of TOKEN refers to another variable");
  await expect(button(member, "Import")).toBeDisabled();
  await choose(member, /^Keep it/);
  await choose(member, /^All members/);
  await check(member);
  await button(member, "Import").click();
  await expect(row(member, "TOKEN")).toContainText("All members");

  const key = Buffer.concat([Buffer.from([0, 255, 13, 10]), Buffer.from(MARKER)]);
  await button(member, "New entry").click();
  await textbox(member, "Name").fill("key.bin");
  await choose(member, /^File/);
  await textbox(member, "Path").fill("~/key");
  await upload(member, key);
  await check(member);
  await button(member, "Add entry").click();
  await expect(row(member, "key.bin")).toContainText("File at ~/key");

  const sandbox = await createSandbox(server, { name: "keeper", secrets: ["TOKEN", "key.bin"] });
  await expect(link(row(member, "TOKEN"), "keeper")).toBeVisible();
  expect(await sandbox.sh('echo "$TOKEN"; base64 ~/key')).toBe(
    `é $HOME ${MARKER}\n${key.toString("base64")}\n`,
  );

  await act(member, "TOKEN", "Replace value");
  await textbox(member, "Value").fill(`new ${MARKER}\n`);
  await button(member, "Replace").click();
  await expect.poll(() => sandbox.sh('echo "$TOKEN"')).toBe(`new ${MARKER}\n`);
  for (const [file, choice, value] of [
    ["TOKEN=\nOTHER=x", /^Skip it/, `new ${MARKER}`],
    [`OTHER=${MARKER}\nTOKEN="\${OTHER} again"`, /^Expand it/, `${MARKER} again`],
  ] as const) {
    await button(member, "Import .env").click();
    await textbox(member, "Paste its contents").fill(file);
    await expect(dialog(member).getByRole("listitem")).toHaveCount(2);
    await expect(button(member, "Import")).toBeDisabled();
    await choose(member, choice);
    await check(member);
    await button(member, "Import").click();
    await expect(dialog(member)).toBeHidden();
    expect(await sandbox.sh('echo "$TOKEN"')).toBe(`${value}\n`);
    await expect(row(member, "TOKEN")).toContainText(["All members"]);
  }
  await act(member, "TOKEN", "Change who may use it");
  await choose(member, /^Restricted/);
  await button(member, "Save").click();
  await expect(row(member, "TOKEN").getByRole("cell", { name: "Admins", exact: true })).toBeVisible();
  await check(member);

  await act(member, "TOKEN", "Delete");
  await expect(dialog(member)).toContainText("from keeper");
  await button(member, "Delete entry").click();
  await expect(row(member, "TOKEN")).toHaveCount(0);
  await expect.poll(() => sandbox.sh('echo "$TOKEN"')).toBe("\n");

  const seen = [...(await Promise.all(answers)), await member.content(), server.log].join();
  expect(seen).toContain("key.bin");
  expect(seen).not.toContain(MARKER);
  await server.pols(["rm", "keeper", "--yes"]);
});

test("without JavaScript, a refused entry keeps every field but its value", async ({
  newBrowser,
  login,
  server,
}) => {
  const page = await newBrowser({ storageState: login, javaScriptEnabled: false, reducedMotion: "reduce" });
  await page.goto(`${server.url}/vault`);
  await button(page, "New entry").click();
  await textbox(page, "Name").fill("BOUND");
  await choose(page, /^Bound/);
  await textbox(page, "Hosts").fill("https://api.example.test");
  await textbox(page, "Value").fill(MARKER);
  await button(page, "Add entry").click();
  await expect(page.getByRole("alert")).toContainText("is not a host name");
  await expect(textbox(page, "Name")).toHaveValue("BOUND");
  expect(await page.content()).not.toContain(MARKER);

  await textbox(page, "Hosts").fill("api.example.test");
  await textbox(page, "Value").fill(MARKER);
  await button(page, "Add entry").click();
  await expect(row(page, "Bound to api.example.test")).toContainText("Only you");
  expect(await page.content()).not.toContain(MARKER);
});

test("a denied connection appears live, and one click adds its host to the policy", async ({
  member,
  server,
  allowedComplaints,
}) => {
  allowedComplaints.push(refusal(400));
  const sandbox = await createSandbox(server, { name: "fenced", egress: "none" });
  await visit(member, sandbox.page("settings"));
  const policy = region(member, "Network policy");
  await expect(policy).toContainText("Nothing");

  await button(member, "Change policy").click();
  await choose(member, /^List/);
  await member.getByRole("checkbox", { name: "@npm" }).check();
  await textbox(member, "Hosts").fill("listed.test\nhttps://wrong.test");
  await button(member, "Save policy").click();
  await expect(dialog(member).getByRole("alert")).toContainText('"https://wrong.test" is a URL');
  await check(member);
  await textbox(member, "Hosts").fill("listed.test");
  await button(member, "Save policy").click();
  await expect(policy.getByRole("listitem")).toHaveText(["@npm", "listed.test"]);

  expect(await sandbox.sh("curl -s http://denied.test/")).toContain("does not allow denied.test:80");
  await expect(row(member, "denied.test:80")).toContainText("Denied");
  await check(member);
  await button(member, "Allow denied.test").click();
  await expect(policy.getByRole("listitem")).toHaveText(["@npm", "listed.test", "denied.test"]);
  await expect(button(member, "Allow denied.test")).toHaveAccessibleDescription("The policy allows it now.");
  expect(await server.json("get", "fenced")).toMatchObject({ egress: "@npm,listed.test,denied.test" });
  await server.pols(["rm", "fenced", "--yes"]);
});
