import { execFileSync } from "node:child_process";
import { createHash, randomBytes } from "node:crypto";
import { mkdirSync, readFileSync, truncateSync, writeFileSync } from "node:fs";
import { expect, type Locator, type Page } from "@playwright/test";
import { check } from "../support/accessibility.ts";
import { button, entry, expectInEditor, link, region, textbox, visit } from "../support/console.ts";
import { test as base, refusal, SERVER_AWAY } from "../support/fixtures.ts";

interface Folder {
  path: string;
  /** Runs a script in it. */
  sh(script: string, input?: string | Buffer): Promise<string>;
  /** The Files tab at it, or at something in it. */
  page(name?: string): string;
}

const test = base.extend<{ folder: Folder }>({
  folder: async ({ sandbox }, use) => {
    const path = (await sandbox.sh("mktemp -d -p ~")).trim();
    await use({
      path,
      sh: (script, input) => sandbox.sh(`cd ${path} && ${script}`, input),
      page: (name) => `${sandbox.page("files")}?path=${encodeURIComponent(name ? `${path}/${name}` : path)}`,
    });
  },
});

const sha256 = (bytes: Buffer) => createHash("sha256").update(bytes).digest("hex");

async function pick(page: Page, files: Parameters<Page["setInputFiles"]>[1]): Promise<void> {
  const [chooser] = await Promise.all([page.waitForEvent("filechooser"), button(page, "Upload").click()]);
  await chooser.setFiles(files);
}

async function drop(onto: Locator, path: string): Promise<void> {
  const { x = 0, y = 0 } = (await onto.boundingBox()) ?? {};
  const data = { items: [], files: [path], dragOperationsMask: 1 };
  const input = await onto.page().context().newCDPSession(onto.page());
  for (const type of ["dragEnter", "dragOver", "drop"] as const)
    await input.send("Input.dispatchDragEvent", { type, x: x + 5, y: y + 5, data });
}

test("folders and files are made, renamed and removed, whatever their names", async ({
  member,
  folder,
  allowedComplaints,
}) => {
  allowedComplaints.push(refusal(409));
  const odd = `<b>a & "b" #?%2F é`;
  const dialog = member.getByRole("dialog");
  const submit = async (opener: string, name: string, confirm: string) => {
    await button(member, opener).click();
    await textbox(dialog, "Name").fill(name);
    await button(dialog, confirm).click();
  };
  await visit(member, folder.page());
  await submit("New folder", odd, "Create folder");
  await entry(member, odd).click();
  await expect(member.getByText("This folder is empty")).toBeVisible();
  await submit("New file", "notes.txt", "Create file");
  await textbox(member, "File content").fill("kept");
  await member.keyboard.press("Control+s");
  await expect.poll(() => folder.sh("cat */notes.txt")).toBe("kept");

  await link(member.getByRole("navigation", { name: "Path" }), odd).click();
  await submit("New file", "notes.txt", "Create file");
  await expect(dialog.getByRole("alert")).toContainText("already exists");
  await button(dialog, "Cancel").click();
  await submit("Rename notes.txt", `${folder.path}/moved.txt`, "Rename");
  await expect(member.getByText("This folder is empty")).toBeVisible();

  await visit(member, folder.page());
  await button(member, `Remove ${odd}`).click();
  await button(member.getByRole("dialog", { name: `Remove ${odd}?` }), "Remove").click();
  await expect(entry(member, odd)).toBeHidden();
  expect(await folder.sh("ls; cat moved.txt")).toBe("moved.txt\nkept");
});

test("a dropped folder arrives whole, and an upload replaces a file only when asked", async ({
  member,
  folder,
}, info) => {
  const bytes = randomBytes(3 << 20);
  mkdirSync(info.outputPath("tree/empty"), { recursive: true });
  mkdirSync(info.outputPath("tree/deep"));
  writeFileSync(info.outputPath("tree/deep/data.bin"), bytes);
  await visit(member, folder.page());
  await drop(member.getByText("This folder is empty"), info.outputPath("tree"));
  await expect(member.getByText("Uploaded 2 items.")).toBeVisible();
  expect(await folder.sh("test -d tree/empty && sha256sum tree/deep/data.bin")).toContain(sha256(bytes));

  await entry(member, "tree").click();
  await entry(member, "deep").click();
  const [download] = await Promise.all([
    member.waitForEvent("download"),
    link(member, "Download data.bin").click(),
  ]);
  expect(download.suggestedFilename()).toBe("data.bin");
  expect(sha256(readFileSync(await download.path()))).toBe(sha256(bytes));

  await pick(member, { name: "data.bin", mimeType: "text/plain", buffer: Buffer.from("new") });
  await expect(member.getByText("data.bin already exists.")).toBeVisible();
  expect(await folder.sh("sha256sum tree/deep/data.bin")).toContain(sha256(bytes));
  await button(member, "Replace").click();
  await expect(member.getByRole("row", { name: "data.bin" })).toContainText("3 B");
  expect(await folder.sh("cat tree/deep/data.bin")).toBe("new");
});

test("an upload shows its progress, and one that is cancelled or refused changes nothing", async ({
  member,
  folder,
  allowedComplaints,
}, info) => {
  allowedComplaints.push(refusal(403), SERVER_AWAY);
  const large = info.outputPath("large.bin");
  writeFileSync(large, "");
  truncateSync(large, 40 << 20);
  await folder.sh("echo old >large.bin; sudo mkdir locked");

  await visit(member, folder.page("locked"));
  await pick(member, large);
  await expect(member.getByRole("alert")).toContainText(/large\.bin: .*(permission|denied)/i);

  await visit(member, folder.page());
  const devtools = await member.context().newCDPSession(member);
  await devtools.send("Network.enable");
  await devtools.send("Network.emulateNetworkConditions", {
    offline: false,
    latency: 0,
    downloadThroughput: -1,
    uploadThroughput: 500_000,
  });
  await pick(member, large);
  await button(member, "Replace").click();
  const progress = member.getByRole("progressbar", { name: "Upload" });
  await expect(progress).toHaveAttribute("aria-valuenow", /^[1-9]/);
  await button(member, "Cancel upload").click();
  await expect(progress).toBeHidden();
  await expect
    .poll(() => folder.sh("ls -A . locked; cat large.bin"))
    .toBe(".:\nlarge.bin\nlocked\n\nlocked:\nold\n");
});

test("an edit keeps line ends, outlasts a visit elsewhere, and overwrites nobody's work unasked", async ({
  member,
  folder,
  allowedComplaints,
}) => {
  allowedComplaints.push(refusal(409));
  await folder.sh("cat >run.bat; chmod 755 run.bat", "one\r\n");
  await visit(member, folder.page("run.bat"));
  const content = textbox(member, "File content");
  await expectInEditor(member, "one\n");
  await content.fill("one\n二\n");
  await link(member, "Settings").click();
  await expect(content).toBeHidden();
  await folder.sh("echo theirs >run.bat");
  await member.goBack();
  await expectInEditor(member, "one\n二\n");

  await button(member, "Save").click();
  await expect(member.getByRole("alert")).toContainText("has changed since you opened it");
  expect(await folder.sh("cat run.bat")).toBe("theirs\n");
  await button(member, "Save anyway").click();
  await expect.poll(() => folder.sh("cat run.bat; stat -c %a run.bat")).toBe("one\r\n二\r\n755\n");
});

test("a draft outlasts a reload, a rename and the loss of its file, and Refresh shows what is there", async ({
  member,
  folder,
  allowedComplaints,
}) => {
  allowedComplaints.push(refusal(404));
  member.on("dialog", (question) => void question.accept());
  await folder.sh("echo one >notes; echo >blank");
  await visit(member, folder.page("blank"));
  await expectInEditor(member, "\n");
  await visit(member, folder.page("notes"));
  const content = textbox(member, "File content");
  await expectInEditor(member, "one\n");
  await folder.sh("echo two >>notes");
  await button(member, "Refresh").click();
  await expectInEditor(member, "one\ntwo\n");

  await content.fill("mine\n");
  await link(member, "Settings").click();
  await expect(content).toBeHidden();
  await member.reload();
  await link(member, "Files").click();
  await link(member, `${folder.path}/notes`).click();
  await expectInEditor(member, "mine\n");
  await button(member, "Rename").click();
  await textbox(member, "Name").fill("renamed");
  await button(member.getByRole("dialog"), "Rename").click();
  await expect(member).toHaveURL(/renamed/);
  await expectInEditor(member, "mine\n");

  await folder.sh("mv renamed elsewhere");
  await button(member, "Refresh").click();
  await expect(member.getByText("Your unsaved edits are below")).toBeVisible();
  // The file comes back and goes again without the page hearing of it.
  let release: () => void = () => undefined;
  const released = new Promise<void>((resolve) => (release = resolve));
  await member.route("**/fn/sandbox_page", (route) => released.then(() => route.continue()));
  await check(member);
  await folder.sh("echo theirs >renamed");
  await button(member, "Save").click();
  await expect(button(member, "Save anyway")).toBeVisible();
  expect(await folder.sh("cat renamed; rm renamed")).toBe("theirs\n");
  await button(member, "Save").click();
  await expect.poll(() => folder.sh("cat renamed elsewhere || true")).toBe("mine\none\ntwo\n");
  release();
  await expect(member.getByText(/Unsaved edits|Your unsaved edits/)).toHaveCount(0);
});

test("a file is previewed as text or a picture, and is never a page on the console's origin", async ({
  member,
  folder,
  server,
  sandbox,
}) => {
  const script = '<svg xmlns="http://www.w3.org/2000/svg"><script>console.error("ran")</script></svg>';
  await folder.sh(
    "tee page.html >image.svg; printf 'a\\0' >binary; mkfifo pipe; ln -s nowhere dangling",
    script,
  );
  await folder.sh("cat >shot.png", await member.screenshot({ clip: { x: 0, y: 0, width: 40, height: 30 } }));
  await visit(member, folder.page());
  const open = async (name: string, shows: () => Promise<void>) => {
    await entry(member, name).click();
    await shows();
    await member.goBack();
  };
  for (const name of ["page.html", "image.svg"]) await open(name, () => expectInEditor(member, script));
  await open("shot.png", () =>
    expect(member.getByRole("img", { name: "shot.png" })).toHaveJSProperty("naturalWidth", 40),
  );
  await open("binary", () => expect(member.getByText("not UTF-8 text")).toBeVisible());
  await open("pipe", () => expect(member.getByText("a socket or a pipe")).toBeVisible());
  await open("dangling", () => expect(member.getByText("This path cannot be opened")).toBeVisible());

  const direct = `${server.url}/files/${sandbox.name}?path=${folder.path}/page.html`;
  const [download] = await Promise.all([
    member.waitForEvent("download"),
    member.evaluate((url) => location.assign(url), direct),
  ]);
  expect(download.suggestedFilename()).toBe("page.html");
  expect((await fetch(direct)).status).toBe(401);
  expect((await fetch(direct, { method: "PUT", body: "stranger" })).status).toBe(401);
});

test("a large folder is read page by page, also with JavaScript off", async ({
  newBrowser,
  login,
  folder,
}) => {
  await folder.sh("touch file-{001..201}");
  const page = await newBrowser({ storageState: login, javaScriptEnabled: false });
  await page.goto(folder.page());
  await expect(page.getByText("200 of 201 entries")).toBeVisible();
  await link(page, "Next page").click();
  await expect(entry(page, "file-201")).toBeVisible();
  await expect(entry(page, "file-200")).toBeHidden();
});

test("a folder is picked, dropped on another's row and downloaded", async ({ member, folder }, info) => {
  mkdirSync(info.outputPath("site/css"), { recursive: true });
  writeFileSync(info.outputPath("site/css/main.css"), "p {}");
  await folder.sh("touch a-file; mkdir target");
  await visit(member, folder.page());
  const [chooser] = await Promise.all([
    member.waitForEvent("filechooser"),
    button(member, "Upload folder").click(),
  ]);
  await chooser.setFiles(info.outputPath("site"));
  await expect(member.getByRole("table", { name: "Files" }).locator("tbody tr")).toContainText([
    "site",
    "target",
    "a-file",
  ]);
  await drop(entry(member, "target"), info.outputPath("site"));
  await expect
    .poll(() => folder.sh("find -name '*.css' | sort"))
    .toBe("./site/css/main.css\n./target/site/css/main.css\n");

  const [download] = await Promise.all([
    member.waitForEvent("download"),
    link(member, "Download target").click(),
  ]);
  expect(download.suggestedFilename()).toBe("target.tar");
  expect(execFileSync("tar", ["-tf", await download.path()]).toString()).toContain("site/css/main.css");
});

test("a rename takes paths as a shell does, and a name that is not UTF-8 opens", async ({
  member,
  folder,
  sandbox,
  allowedComplaints,
}) => {
  allowedComplaints.push(refusal(404));
  await folder.sh(String.raw`mkdir src old; touch a b; echo latin >$'caf\xe9'`);
  await visit(member, folder.page());
  const rename = async (name: string, to: string) => {
    await button(member, `Rename ${name}`).click();
    await textbox(member.getByRole("dialog", { name: `Rename ${name}` }), "Name").fill(to);
    await button(member.getByRole("dialog"), "Rename").click();
  };
  await rename("a", "absent/");
  await expect(member.getByRole("alert")).toContainText("There is no folder");
  await button(member, "Cancel").click();
  for (const [name, to] of Object.entries({ a: "src/", b: "~/moved-home", old: "new/" })) {
    await rename(name, to);
    await expect(entry(member, name)).toBeHidden();
  }
  expect(await folder.sh("ls -d new src/a ~/moved-home")).toBe("/home/user/moved-home\nnew\nsrc/a\n");
  await sandbox.sh("rm moved-home");

  await entry(member, String.raw`caf\xE9`).click();
  await expectInEditor(member, "latin\n");
  await textbox(member, "File content").fill("saved");
  await button(member, "Save").click();
  await expect.poll(() => folder.sh(String.raw`cat $'caf\xe9'`)).toBe("saved");
});

test("the tree and the search lead to a line, in an editor that is loaded only then", async ({
  member,
  newBrowser,
  login,
  folder,
}) => {
  await folder.sh(
    "mkdir -p src/api; (seq 300 | sed 's/^/# /'; echo 'def Needle(): return 1 # <b>') >src/api/app.py; touch src/needle.txt",
  );
  const scripts: string[] = [];
  member.on("request", (request) => scripts.push(request.url()));
  await visit(member, folder.page());
  const tree = member.getByRole("navigation", { name: "Tree" });
  await link(tree, "src").click();
  await expect(link(tree, "src")).toHaveAttribute("aria-current", "true");
  await member.keyboard.press("/");
  await member.keyboard.type("needle\n");
  await expect(member.getByRole("list", { name: "In names" })).toHaveText("needle.txt");
  const lines = member.getByRole("list", { name: "In contents" });
  await expect(lines).toHaveText("api/app.py:301def Needle(): return 1 # <b>");
  await check(member);
  expect(scripts.join()).not.toContain("/editor-");

  const plain = await newBrowser({ storageState: login, javaScriptEnabled: false });
  await plain.goto(member.url());
  await plain.getByRole("link", { name: "api/app.py:301" }).click();
  await expect(region(plain, "Files")).toContainText("def Needle()");

  await lines.getByRole("link").click();
  await expect(textbox(member, "File content").getByText("def", { exact: true })).toBeInViewport();
  expect(scripts.join()).toContain("/editor-");
  await expect(button(member, "Save")).toBeInViewport();
  await expect(link(tree, "app.py")).toHaveAttribute("aria-current", "true");
  await check(member);
});

test("Markdown is shown as it reads, and can neither run nor load anything", async ({
  member,
  folder,
  server,
}) => {
  const text = `# Notes\n\n- one **bold**\n- [next](next.txt)\n\n<img src=x data-planted>\n\n![far](http://127.0.0.1:9/a.png) [run](javascript:alert(1))\n`;
  await folder.sh("echo linked >next.txt; cat >README.md", text);
  const elsewhere: string[] = [];
  member.on("request", (request) => request.url().startsWith(server.url) || elsewhere.push(request.url()));
  await visit(member, folder.page("README.md"));
  const preview = member.getByRole("article", { name: "Preview" });
  await expect(preview.getByRole("heading")).toHaveText("Notes");
  await expect(preview).toContainText("<img src=x data-planted>");
  await expect(preview.locator("img, [href^=javascript]")).toHaveCount(0);
  await check(member);
  await button(member, "Edit").click();
  await textbox(member, "File content").fill(text.replace("Notes", "Edited"));
  await button(member, "Save").click();
  await button(member, "Preview").click();
  await expect(preview.getByRole("heading")).toHaveText("Edited");
  await link(preview, "next").click();
  await expectInEditor(member, "linked\n");
  expect(elsewhere).toEqual([]);
});
