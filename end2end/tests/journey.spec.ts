import { once } from "node:events";
import { expect } from "@playwright/test";
import {
  button,
  DesktopPane,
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
import { refusal, SERVER_AWAY, test } from "../support/fixtures.ts";
import { Sandbox } from "../support/sandbox.ts";
import { ACCOUNT, Server } from "../support/server.ts";

let server: Server;
test.beforeEach(async () => {
  server = new Server();
  await server.start();
});
test.afterEach(() => server.destroy());

test("a new user goes from the set-up link to a shared desktop and a published port", async ({
  newBrowser,
  allowedComplaints,
}) => {
  allowedComplaints.push(SERVER_AWAY, refusal(410), /favicon\.ico/);
  const page = await newBrowser();
  const sandbox = new Sandbox(server, "first");

  await test.step("the printed link makes the first account", async () => {
    await visit(page, /Open (\S+)/.exec(server.log)?.[1] ?? "");
    await textbox(page, "Your name").fill("Owner");
    await textbox(page, "Email").fill(ACCOUNT.email);
    await page.getByLabel("Password").fill(ACCOUNT.password);
    await textbox(page, "Organization").fill(ACCOUNT.org);
    await button(page, "Create account").click();
    await expect(page).toHaveURL(`${server.url}/sandboxes`);
    await hydrated(page);
    expect(await page.context().cookies()).toContainEqual(expect.objectContaining({ httpOnly: true }));
  });

  await test.step("the console creates a sandbox", async () => {
    await button(page, "New sandbox").first().click();
    const dialog = page.getByRole("dialog", { name: "New sandbox" });
    await textbox(dialog, "Name").fill(sandbox.name);
    await dialog.getByRole("radio", { name: /^Small/ }).check();
    await button(dialog, "Create sandbox").click();
    await expect(heading(page, sandbox.name)).toBeVisible();
    await expect(status(page, "State")).toContainText("Running");
  });

  await test.step("the browser confirms `pols login`", async () => {
    const login = server.spawn("pols", "login", "--no-open");
    const exit = once(login, "exit");
    let said = "";
    login.stderr?.on("data", (text: Buffer) => (said += text.toString()));
    await expect.poll(() => said).toMatch(/code \S+/);
    await visit(page, /Open (\S+)/.exec(said)?.[1] ?? "");
    await expect(page.getByRole("main")).toContainText(/code (\S+)/.exec(said)?.[1] ?? "no code");
    await button(page, "Approve").click();
    expect(await exit).toEqual([0, null]);
    expect(await sandbox.sh("id -u; sudo id -u; ps -o comm= 1")).toBe("1000\n0\nsystemd\n");
  });

  await test.step("the list is there without JavaScript, and live with it", async () => {
    const plain = await newBrowser({ javaScriptEnabled: false });
    await logIn(plain, server);
    await expect(plain.getByRole("row", { name: sandbox.name })).toContainText("Running");

    await visit(page, `${server.url}/sandboxes`);
    await Sandbox.create(server, "second");
    await expect(page.getByRole("row", { name: "second" })).toContainText("Running");
    await server.pols(["rm", "second"]);
    await expect(page.getByRole("row", { name: "second" })).toBeHidden();
  });

  await test.step("its page charts CPU, memory and disk", async () => {
    await link(page.getByRole("table", { name: "Sandboxes" }), sandbox.name).click();
    for (const name of [/^CPU/, /^Memory/, /^Disk/]) {
      await expect(page.getByRole("img", { name }).locator("path").first()).toHaveAttribute("d", /\d/);
    }
  });

  await test.step("a terminal outlasts a reload and a server restart, and two browsers share it", async () => {
    await pane(page, "Terminal").click();
    const terminal = new TerminalPane(page);
    await expect(terminal.screen).toContainText("$");
    await terminal.run("vim note.txt");
    await expect(terminal.screen).toContainText("[New]");
    await page.keyboard.type("ibefore the reload");
    await expect(terminal.screen).toContainText("before the reload");
    await page.reload();
    await expect(terminal.screen).toContainText(/before the reload.*-- INSERT --/);

    await server.stop();
    await expect(terminal.connection).toHaveText("Reconnecting");
    await server.start();
    await expect(terminal.connection).toHaveText("Live");
    await expect(terminal.screen).toContainText(/before the reload.*-- INSERT --/);
    await terminal.input.pressSequentially(", and after");
    await page.keyboard.press("Escape");
    await terminal.run(":wq");
    await expect.poll(() => sandbox.read("note.txt")).toBe("before the reload, and after\n");

    const other = await TerminalPane.open(
      await newBrowser({ storageState: await page.context().storageState() }),
      page.url(),
    );
    await other.run("htop");
    for (const { screen } of [terminal, other]) await expect(screen).toContainText(/Load average.*F10Quit/);
    await terminal.input.press("q");
    await expect(other.screen).not.toContainText("Load average");
    await other.page.close();
  });

  await test.step("a link lets a stranger type into the desktop, until it is revoked", async () => {
    await sandbox.xterm("bash");
    const stranger = await newBrowser();
    const desktop = await DesktopPane.open(stranger, (await sandbox.share()).url);
    await expect(desktop.screen).toHaveJSProperty("width", 1920);
    await expect(desktop.screen).toHaveJSProperty("height", 1080);
    await expect(stranger.getByRole("navigation")).toHaveCount(0);
    await desktop.screen.click();
    await stranger.keyboard.type("echo Typed on the desktop > proof.txt\n");
    await expect.poll(() => sandbox.read("proof.txt")).toBe("Typed on the desktop\n");

    await button(region(page, "Shared links"), "Revoke").click();
    await button(page, "Revoke link").click();
    await expect(heading(stranger, "This link was revoked")).toBeVisible();
    await expect(desktop.screen).toBeHidden();
  });

  await test.step("a noticed port opens on its own origin, for others only once it is public", async () => {
    await sandbox.serve(
      3000,
      "mkdir site; echo '<h1>Hello from inside</h1>' >site/index.html; python3 -m http.server -d site 3000",
    );
    const ports = region(page, "Ports");
    await button(ports, "Publish port 3000").click();
    const url = (await ports.getByRole("link", { name: /^3000-/ }).getAttribute("href")) ?? "";
    expect(new URL(url).origin).not.toBe(server.url);
    const app = await page.context().newPage();
    await app.goto(url);
    await expect(heading(app, "Hello from inside")).toBeVisible();
    await app.close();

    const stranger = await newBrowser();
    await stranger.goto(url);
    await expect(button(stranger, "Log in")).toBeVisible();
    await button(ports, "Access to port 3000").click();
    await button(ports, "Make public").click();
    await expect(ports.getByRole("listitem").getByText("Public", { exact: true })).toBeVisible();
    await stranger.goto(url);
    await expect(heading(stranger, "Hello from inside")).toBeVisible();
  });

  await test.step("it stops, resumes with its files, and is deleted", async () => {
    await button(page, "Stop").click();
    await expect(status(page, "State")).toContainText("Stopped");
    await button(page, "Resume").first().click();
    await expect(status(page, "State")).toContainText("Running");
    expect(await sandbox.read("proof.txt")).toBe("Typed on the desktop\n");

    await button(page, "More actions").click();
    await button(page, "Delete").click();
    await button(page.getByRole("dialog"), "Delete sandbox").click();
    await expect(page).toHaveURL(`${server.url}/sandboxes`);
    await expect.poll(() => server.json("ls")).toEqual([]);
  });

  await test.step("its name still leads to its history, which tells agents from people", async () => {
    await visit(page, sandbox.page("history"));
    await expect(status(page, "State")).toContainText("Deleted");
    await expect(step(page, "Asked to delete")).toBeVisible();
    await page.getByRole("combobox", { name: "Filter by who did it" }).selectOption("Agents");
    await expect(step(page, "Asked to delete")).toBeHidden();
    await expect(page.getByRole("list", { name: "Steps" }).getByRole("listitem").first()).toContainText(
      "Agent of Owner",
    );
    const others = await server.json<{ by_agent: boolean }[]>("events", "--by-agent=false");
    expect(new Set(others.map((event) => event.by_agent))).toEqual(new Set([false]));
  });
});
