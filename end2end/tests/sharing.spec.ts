import { expect, type Page } from "@playwright/test";
import {
  button,
  colourOf,
  DesktopPane,
  entry,
  expectInEditor,
  heading,
  link,
  region,
  TerminalPane,
  textbox,
  visit,
} from "../support/console.ts";
import { refusal, SERVER_AWAY, test } from "../support/fixtures.ts";
import { Sandbox } from "../support/sandbox.ts";
import { check } from "../support/accessibility.ts";
import { invite, join } from "../support/team.ts";

const PASSWORD = "the link's password";

async function share(
  page: Page,
  choose: (dialog: ReturnType<Page["getByRole"]>) => Promise<void>,
): Promise<string> {
  await button(page, "Share").click();
  const dialog = page.getByRole("dialog");
  await choose(dialog);
  await button(dialog, "Create link").click();
  const url = await textbox(dialog, "New link").inputValue();
  await button(dialog, "Done").click();
  return url;
}

test("an owner, a viewer and a link holder meet on one sandbox, until the holder is removed", async ({
  member: owner,
  server,
  newBrowser,
  allowedComplaints,
}) => {
  allowedComplaints.push(refusal(401), refusal(403), refusal(410), SERVER_AWAY);
  const sandbox = await Sandbox.create(server, "meeting");
  await sandbox.serve(
    3000,
    "mkdir site; echo '<h1>The app</h1>' >site/index.html; python3 -m http.server -d site 3000",
  );
  await sandbox.publish(3000);
  const colleague = await newBrowser();
  await join(colleague, await invite(owner, server, "Colleague", "Viewer"), "Colleague");
  const ownersTerminal = await TerminalPane.open(owner, sandbox.page("terminal"));
  const watched = await TerminalPane.open(colleague, sandbox.page("terminal"));
  await expect(region(colleague, "Terminal")).toContainText("View only");

  const url = await share(owner, async (dialog) => {
    await dialog.getByRole("checkbox", { name: "Desktop" }).uncheck();
    for (const name of ["Terminal", "Files", "Ports", "Stats", "Timeline"])
      await dialog.getByRole("checkbox", { name }).check();
    await expect(dialog.getByText("can read this sandbox's secrets")).toBeHidden();
    await dialog.getByRole("radio", { name: /^Control/ }).check();
    await expect(dialog.getByText("can read this sandbox's secrets")).toBeVisible();
    await dialog.getByLabel("Password").fill(PASSWORD);
  });

  const holder = await newBrowser();
  await test.step("the holder gives the password, and types where the others watch", async () => {
    await visit(holder, url);
    await holder.getByLabel("Password").fill("a wrong guess");
    await button(holder, "Open").click();
    await expect(holder.getByRole("alert")).toContainText("not this link's password");
    await check(holder);
    await holder.getByLabel("Password").fill(PASSWORD);
    await button(holder, "Open").click();
    const terminal = new TerminalPane(holder);
    await expect(terminal.connection).toHaveText("Live");
    await watched.run("touch from-the-viewer");
    await terminal.run("echo guest-$((6*7))");
    for (const { screen } of [ownersTerminal, watched]) await expect(screen).toContainText("guest-42");
    await expect(ownersTerminal.screen).not.toContainText("from-the-viewer");
    await expect(
      holder.getByRole("button", { name: /^Here: owner, Colleague, Guest \w+ \(you\)$/ }),
    ).toBeVisible();
  });

  await test.step("each of the link's scopes opens, and no other", async () => {
    const tabs = holder.getByRole("navigation", { name: "Shared" });
    await expect(tabs.getByRole("link")).toHaveText(["Terminal", "Files", "Ports", "Stats", "Timeline"]);
    await link(tabs, "Files").click();
    const [chooser] = await Promise.all([
      holder.waitForEvent("filechooser"),
      button(holder, "Upload").click(),
    ]);
    await chooser.setFiles({ name: "gift.txt", mimeType: "text/plain", buffer: Buffer.from("uploaded") });
    await entry(holder, "gift.txt").click();
    await expectInEditor(holder, "uploaded");
    await textbox(holder, "File content").fill("edited");
    await button(holder, "Save").click();
    await expect.poll(() => sandbox.read("gift.txt")).toBe("edited");

    await link(tabs, "Ports").click();
    const [app] = await Promise.all([
      holder.context().waitForEvent("page"),
      link(holder, "Open port 3000").click(),
    ]);
    allowedComplaints.push(/favicon\.ico/);
    await expect(heading(app, "The app")).toBeVisible();
    await app.close();
    await check(holder);
    await link(tabs, "Stats").click();
    await expect(holder.getByRole("img", { name: /^Memory/ })).toBeVisible();
    await link(tabs, "Timeline").click();
    await expect(holder.getByRole("list", { name: "Events" })).toContainText("gift.txt");

    const id = /lnk-\w+/.exec(holder.url())?.[0] ?? "";
    const picture = await holder.request.get(`${server.url}/thumbnails/${sandbox.name}?link=${id}`);
    expect(picture.status()).toBe(403);
  });

  await test.step("the owner removes the holder, and the others stay", async () => {
    await colleague.getByRole("button", { name: /^Here: .*Guest/ }).click();
    await expect(colleague.getByRole("button", { name: /^Remove/ })).toHaveCount(0);
    await owner.getByRole("button", { name: /^Here: .*Guest/ }).click();
    await owner.getByRole("button", { name: /^Remove Guest/ }).click();
    await expect(heading(holder, "You were removed from this view")).toBeVisible();
    await holder.goto(url);
    await expect(heading(holder, "You were removed from this view")).toBeVisible();
    await expect(button(colleague, "Here: owner, Colleague (you)")).toBeVisible();
    await expect(watched.connection).toHaveText("Live");
    await owner.keyboard.press("Escape");
  });

  await test.step("a link for the org asks a stranger to log in, and lets a member in by name", async () => {
    const forOrg = await share(owner, async (dialog) => {
      await dialog.getByLabel("Who can open it").selectOption("org");
    });
    await visit(holder, forOrg);
    await link(holder, "Log in").click();
    await expect(button(holder, "Log in")).toBeVisible();
    await DesktopPane.open(colleague, forOrg);
    await expect(colleague.getByRole("button", { name: /Colleague \(you\)/ })).toBeVisible();
  });
  await server.pols(["rm", sandbox.name]);
});

test("the wall and a link's first response show the desktop as it is, and start none", async ({
  member,
  server,
  newBrowser,
}) => {
  const sandbox = await Sandbox.create(server, "walled");
  await visit(member, `${server.url}/sandboxes?search=walled`);
  await member.getByLabel("View", { exact: true }).selectOption("wall");
  await expect(member).toHaveURL(/view=wall/);
  await expect(member.getByRole("list", { name: "Desktops" })).toContainText("has not been started");
  const plain = await newBrowser({ javaScriptEnabled: false });
  await plain.goto((await sandbox.share("--view-only")).url);
  expect(await sandbox.sh("systemctl is-active pols-desktop.service || true")).toBe("inactive\n");

  const thumbnail = member.getByRole("img", { name: "The desktop of walled" });
  for (const [colour, channels] of [
    ["#ff0000", [255, 0, 0]],
    ["#0000ff", [0, 0, 255]],
  ] as const) {
    await sandbox.xterm(String.raw`printf '\e]11;${colour}\a'; sleep infinity`);
    await expect.poll(() => colourOf(thumbnail)).toEqual(channels);
  }
  await check(member);
  await plain.reload();
  await expect(plain.getByRole("img", { name: "The desktop when this page was opened" })).toHaveJSProperty(
    "naturalWidth",
    640,
  );
  await member.close();
  await server.pols(["rm", sandbox.name]);
});
