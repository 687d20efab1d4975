// Two people with the same settings open.

import { expect } from "@playwright/test";
import { check } from "../support/accessibility.ts";
import { button, logIn, textbox, visit } from "../support/console.ts";
import { refusal, test } from "../support/fixtures.ts";

test("a form follows another's save, or refuses to undo it once it has been typed in", async ({
  ownServer: server,
  allowedComplaints,
  newBrowser,
}) => {
  allowedComplaints.push(refusal(409));
  const [first, second] = [await newBrowser(), await newBrowser()];
  for (const page of [first, second]) {
    await logIn(page, server);
    await visit(page, `${server.url}/settings`);
  }
  const policy = () => server.json("policy");
  const wait = second.getByRole("combobox", { name: "A call waits for approval" });
  const saveRules = async (rules: string) => {
    await textbox(first, "Rules").fill(rules);
    await button(first, "Save the tool policy").click();
    await expect.poll(policy).toMatchObject({ org_rules: rules.trim() });
  };
  await saveRules("deny tool sandbox_fork\n");
  await expect(textbox(second, "Rules")).toHaveValue("deny tool sandbox_fork");

  await wait.selectOption("1 h");
  await saveRules("deny class destructive");
  await expect(second.getByText("since you began to edit")).toBeVisible();
  await button(second, "Save the tool policy").click();
  await expect(second.getByRole("alert")).toContainText("It is now: deny class destructive");
  await check(second);
  await button(second, "Load their version").click();
  await expect(second.getByRole("alert")).toBeHidden();
  await wait.selectOption("1 h");
  await button(second, "Save the tool policy").click();
  await expect.poll(policy).toMatchObject({ org_rules: "deny class destructive", approval_seconds: 3600 });

  const plain = await newBrowser({
    storageState: await first.context().storageState(),
    javaScriptEnabled: false,
  });
  await plain.goto(`${server.url}/settings`);
  await visit(first, `${server.url}/settings`);
  await textbox(first, "Ceiling").fill("@packages");
  await button(first, "Save the network policy").click();
  await expect(first.getByText("Saved.")).toBeVisible();
  await textbox(plain, "Default").fill("none");
  for (let tries = 0; tries < 2; tries++) {
    await button(plain, "Save the network policy").click();
    await expect(plain.getByRole("alert")).toContainText("Someone else changed this");
  }
  await plain.reload();
  await expect(textbox(plain, "Ceiling")).toHaveValue("@packages");
});
