// The real Claude Code and Codex, from the console alone.
import { expect } from "@playwright/test";
import { check } from "../support/accessibility.ts";
import {
  button,
  heading,
  hydrated,
  link,
  logIn,
  pane,
  region,
  status,
  step,
  TerminalPane,
  textbox,
  visit,
} from "../support/console.ts";
import { refusal, test } from "../support/fixtures.ts";
import { bindModelKeys, withModels } from "../support/models.ts";

const MARKUP = "<img src=x onerror=alert(1)>";
const SCRIPTS = {
  "Write a greeting": [
    { say: "I will start with the file.", write: "/home/user/greet.py", text: 'print("Hello")\n' },
    { run: "python3 greet.py" },
    { ask: `In which language? ${MARKUP}`, options: ["German", MARKUP] },
    { run: "sed -i s/Hello/Hallo/ greet.py" },
    { say: `It greets in German now. ${MARKUP}` },
  ],
  "Take your time": [{ run: "sleep 600" }],
  "Sign it": [{ run: "hostname >signed.txt" }, { say: "Signed." }],
};

test("an agent is started from the form, answered from a phone, and stopped", async ({
  ownServer: server,
  newBrowser,
  allowedComplaints,
}) => {
  allowedComplaints.push(refusal(400));
  await withModels(server, SCRIPTS, async () => {
    const page = await newBrowser();
    await logIn(page, server);
    await hydrated(page);
    await button(page, "Start your first agent").click();
    await textbox(page, "Prompt").fill("Write a greeting");
    await page.getByText("More", { exact: true }).click();
    await textbox(page, "Name of a new sandbox").fill("greeter");
    await button(page, "Start agent").click();
    await expect(page.getByRole("alert")).toContainText("Add it to the vault as ANTHROPIC_API_KEY");
    await check(page);

    const phone = await newBrowser({
      storageState: await page.context().storageState(),
      viewport: { width: 390, height: 844 },
    });
    // Headless browsers show no notifications, so the page's own are noted instead.
    await phone.addInitScript(`window.Notification = class {
      static permission = "granted";
      constructor(title) { sessionStorage.setItem("notified", title); }
    }`);
    await visit(phone, `${server.url}/inbox`);
    await page.getByLabel("Anthropic API key").fill("a-key-for-tests");
    await button(page, "Start agent").click();
    await expect(heading(page, "Write a greeting")).toBeVisible();
    await expect(status(page, "Agent's state")).toHaveText("Needs you");
    await expect(new TerminalPane(page).screen).toContainText("In which language?");
    await expect(region(page, "Steps")).toContainText("python3 greet.py");
    await expect(region(page, "Desktop")).toHaveCount(0);
    expect(await server.json("vault", "ls")).toMatchObject([{ kind: "bound", hosts: ["api.anthropic.com"] }]);
    await textbox(page, "Next prompt").fill("Take your time");
    await expect(button(page, "Send")).toBeDisabled();
    await check(page);

    const card = region(phone, "Claude Code needs you in greeter");
    await expect(card).toContainText(MARKUP);
    expect(await phone.evaluate(() => sessionStorage.getItem("notified"))).toBe(
      "Claude Code needs you in greeter",
    );
    await check(phone);
    await phone.setViewportSize({ width: 390, height: 844 });
    await button(card, "German").click();
    await expect(card).toBeHidden();
    await expect(status(page, "Agent's state")).toHaveText("Done");
    await expect(page.getByText(`It greets in German now. ${MARKUP}`).first()).toBeVisible();
    await expect(page.locator("main img")).toHaveCount(0);
    const patch = await page.request.get(
      new URL((await link(page, "Patch").getAttribute("href")) ?? "", server.url).href,
    );
    expect(await patch.text()).toContain('+print("Hallo")');

    // What was typed has outlasted all of that.
    await button(page, "Send").click();
    await expect(region(page, "Steps")).toContainText("sleep 600");
    await expect(status(page, "Agent's state")).toHaveText("Working");
    await button(page, "Stop the agent").click();
    await button(page, "Stop agent").click();
    await expect(status(page, "Agent's state")).toHaveText("Failed");
    await check(page);
    await button(page, "Open its terminal").click();
    await expect(new TerminalPane(page).screen).toContainText("It greets in German now.");

    await textbox(page, "Next prompt").fill("Half written");
    for (const name of ["Desktop", "Terminal", "Steps"]) {
      const wanted = String(name === "Desktop");
      await pane(page, name).click();
      await expect(pane(page, name)).toHaveAttribute("aria-pressed", wanted);
    }
    await expect(textbox(page, "Next prompt")).toBeHidden();
    await button(page, "Show what is in use").click();
    await expect(textbox(page, "Next prompt")).toHaveValue("Half written");

    await link(page, "All steps").click();
    await step(page, "sed -i").click();
    await expect(region(page, "Step")).toContainText("Reported by Claude Code");
    await expect(region(page, "Step").locator("ins")).toHaveText('print("Hallo")');
    await check(page);
    await link(page, "Sandboxes").first().click();
    await expect(page.getByRole("row", { name: "greeter" })).toContainText("Claude Code: Write a greeting");
    await check(page);
  });
});

test("tries stand side by side, and a login says where its token lands", async ({
  ownServer: server,
  newBrowser,
}) => {
  await withModels(server, SCRIPTS, async () => {
    await bindModelKeys(server);
    const page = await newBrowser();
    await logIn(page, server);
    await hydrated(page);
    await button(page, "Start an agent").click();
    await page.getByRole("radio", { name: /Codex/ }).check();
    await textbox(page, "Prompt").fill("Sign it");
    await page.getByText("More", { exact: true }).click();
    await textbox(page, "Name of a new sandbox").fill("signer");
    await page.getByLabel("Tries").fill("2");
    await button(page, "Start agent").click();
    for (const name of ["signer", "signer-2"])
      await expect(region(page, name).locator("ins")).toHaveText(name);
    await check(page);

    await server.pols(["agent", "start", "claude", "--login", "--detach", "--name", "mine", "Say hello"]);
    await server.pols(["new", "newer", "--size", "small"]);
    await visit(page, `${server.url}/agents`);
    await expect(page.locator("tbody tr")).toContainText([
      /mine.*Needs you.*Say hello/,
      "signer-2",
      "signer",
    ]);
    await page.getByRole("combobox", { name: "Filter by state" }).selectOption("All states");
    await expect(page.locator("tbody tr")).toContainText(["mine", "newer", "signer-2", "signer"]);
    await check(page);
    await link(page, "mine").click();
    await expect(region(page, "Agent").getByText("token lands on the sandbox's disk")).toBeVisible();
    await hydrated(page);
    await button(page, "Log in").click();
    await expect(new TerminalPane(page).screen).toContainText("oauth/authorize");
    await check(page);
    await button(page, "End private entry").click();
    await expect(button(page, "Log in")).toBeVisible();
  });
});

test("the list counts an agent's changes, and all since the creation once its first checkpoint is gone", async ({
  ownServer: server,
  newBrowser,
}) => {
  await withModels(server, SCRIPTS, async () => {
    await bindModelKeys(server);
    await server.pols(["new", "earlier", "--secret", "OPENAI_API_KEY"]);
    await server.pols(["exec", "earlier", "--", "touch", "one", "two"]);
    await server.pols(["agent", "start", "codex", "--detach", "--sandbox", "earlier", "Sign it"]);
    const agent = await server.json<{ base_checkpoint: string }>("agent", "wait", "earlier");
    const page = await newBrowser();
    await logIn(page, server);
    const count = page.getByRole("row", { name: "earlier" }).getByRole("link", { name: /^\d+ files?$/ });
    await expect(count).toHaveText("1 file");
    await server.pols(["checkpoint", "rm", "earlier", agent.base_checkpoint]);
    await expect(count).toHaveText("3 files");
  });
});
