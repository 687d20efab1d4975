// A private entry ends only when a person ends it, and leaves nothing behind.

import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "@playwright/test";
import { check } from "../support/accessibility.ts";
import { button, colourOf, DesktopPane, link, logIn, region, textbox, visit } from "../support/console.ts";
import { refusal, SERVER_AWAY, test } from "../support/fixtures.ts";
import { api } from "../support/mcp/agent.ts";
import { Network } from "../support/network.ts";
import { Sandbox } from "../support/sandbox.ts";
import { BLUE, MAGENTA, openShop, recordedColours, YELLOW } from "../support/shop.ts";

/** Control that is not private lapses 5 seconds after its holder has gone. */
const PAST_THE_LAPSE_MILLIS = 7000;

/** Of one pixel, in every frame that `pols-record` has written. */
async function filmedColours(sandbox: Sandbox): Promise<string[]> {
  const pixels =
    "ffmpeg -v quiet -i film.mp4 -vf crop=2:2:300:800,scale=1:1 -f rawvideo -pix_fmt rgb24 - | od -An -tu1 -w3 -v | uniq";
  const strong = (channel: string) => (Number(channel) > 127 ? 255 : 0);
  return (await sandbox.sh(pixels)).split("\n").map((line) => String(line.trim().split(/ +/).map(strong)));
}

test("a password stays private through a lost connection, a visit elsewhere and a restart", async ({
  ownServer: server,
  allowedComplaints,
  newBrowser,
}) => {
  allowedComplaints.push(SERVER_AWAY, refusal(503), /^WebSocket on-error event/);
  const parts = Array.from({ length: 5 }, () => randomBytes(6).toString("hex"));
  const shop = await openShop(server, "shop", parts.join(""));
  await shop.background("x-www-browser http://localhost:8080/");
  await shop.sh("cat >watcher.py", readFileSync(join(import.meta.dirname, "../support/watcher.py")));
  const inBackground = (script: string) =>
    server.pols(["exec", "shop", "--background", "--", "bash", "-c", script]);
  await inBackground("python3 watcher.py keys | tee keys");
  await inBackground(
    "for _ in $(seq 3000); do xclip -o -selection clipboard; sleep 0.1; done 2>/dev/null | tee clips",
  );
  await server.pols(["ssh", "shop", "--", "python3 watcher.py screen >screen 2>&1 </dev/null &"]);
  await expect.poll(() => shop.read("keys screen")).toMatch(/listening.*0000ff/s);

  const network = new Network(server.port);
  const page = await newBrowser({ proxy: await network.listen() });
  await logIn(page, server);
  const desktop = await DesktopPane.open(page, shop.page("desktop"));
  await expect.poll(() => colourOf(desktop.screen)).toEqual(BLUE);
  const filmedSince = Date.now();
  await shop.sh("pols-record start --output film.mp4");
  await button(page, "Take control").click();
  const privacy = button(page, "Private entry");
  await privacy.click();
  const type = async (text = "") => {
    await expect(desktop.connection).toHaveText("Live");
    await expect(privacy).toHaveAttribute("aria-pressed", "true");
    await desktop.screen.click();
    await page.keyboard.press("End");
    await page.keyboard.type(text, { delay: 30 });
    await expect.poll(() => colourOf(desktop.screen)).toEqual(MAGENTA);
  };
  await type(parts[0]);
  const [answers, finished] = [new Set<number>(), new AbortController()];
  const agent = (async () => {
    for (let tries = 0; tries < 3000 && !finished.signal.aborted; tries++) {
      const answer = await api(server, "GET", "/sandboxes/shop/computer/screenshot").catch(() => undefined);
      if (answer) answers.add(answer.status);
      await sleep(50);
    }
  })();

  network.discard();
  network.cut();
  await sleep(PAST_THE_LAPSE_MILLIS);
  expect(await server.pols(["inbox"])).toContain("left during private entry");
  network.mend();
  network.cut();
  await type(parts[1]);

  await link(page, "Sandboxes").first().click();
  await link(page, "Inbox 1 waiting").click();
  const card = region(page, "Private entry in shop");
  await expect(card).toContainText("left without ending it");
  await check(page);
  await sleep(PAST_THE_LAPSE_MILLIS);
  await link(card, "Open the desktop").click();
  await type(parts[2]);

  await server.stop();
  await expect(desktop.connection).not.toHaveText("Live");
  await server.start();
  await type(parts[3]);
  await button(page, "Clipboard").click();
  await textbox(page, "Desktop clipboard").fill(parts[4] ?? "");
  await button(page, "Send to desktop").click();
  await button(page, "Special keys").click();
  await button(page, "Ctrl+V").click();
  await sleep(1000);
  await type();
  await page.keyboard.press("Enter");
  await expect.poll(() => colourOf(desktop.screen), "all five parts arrived").toEqual(YELLOW);
  finished.abort();
  await agent;
  expect(answers).toContain(423);
  expect(answers).not.toContain(200);
  await button(page, "Hand back").click();
  await expect(button(page, "Take control")).toBeVisible();

  // The agent's programs have gone on from where they were.
  await server.pols(["computer", "type", "shop", "afterwards"]);
  await expect.poll(() => shop.read("keys")).toBe("listening\nafterwards");
  await expect.poll(() => shop.read("screen")).toContain("ffff00");
  expect(await shop.read("screen")).not.toContain("ff00ff");
  await expect.poll(() => filmedColours(shop)).toContain(String(YELLOW));
  await shop.sh("pols-record stop");
  const filmSeconds = await shop.sh("ffprobe -v error -show_entries format=duration -of csv=p=0 film.mp4");
  expect(Number(filmSeconds) * 1000, "the entry is skipped").toBeLessThan(
    Date.now() - filmedSince - 2 * PAST_THE_LAPSE_MILLIS,
  );
  expect(await filmedColours(shop)).not.toContain(String(MAGENTA));
  expect(
    await shop.sh("for each in clipboard primary; do xclip -o -selection $each; done 2>/dev/null; cat clips"),
  ).toBe("");
  await expect.poll(() => recordedColours(page, "shop")).toContainEqual(YELLOW);
  expect(await recordedColours(page, "shop")).not.toContainEqual(MAGENTA);
  const events = await server.pols(["events", "--export", "jsonl"]);
  expect(events.match(/control\.private_\w+/g)).toEqual(["control.private_start", "control.private_end"]);
  await server.pols(["rm", "shop"]);
  for (const part of parts) {
    expect(events + server.log + (await server.pols(["events", "--export", "jsonl"]))).not.toContain(part);
    expect(await server.filesWith(part)).toBe("");
  }
  await page.close();
  network.close();
});

test("an admin ends the entry that a guest abandoned, which outlasts a stop", async ({
  member,
  newBrowser,
  server,
}) => {
  const sandbox = await Sandbox.create(server, "abandoned");
  const guest = await newBrowser();
  const { id, url } = await sandbox.share();
  await DesktopPane.open(guest, url);
  await button(guest, "Take control").click();
  await button(guest, "Private entry").click();
  await expect(button(guest, "Private entry")).toHaveAttribute("aria-pressed", "true");
  await guest.close();
  await server.pols(["share", "revoke", id]);
  for (const change of ["stop", "resume"]) await server.pols([change, sandbox.name]);
  await expect(sandbox.sh("true")).rejects.toThrow("in private");

  await visit(member, `${server.url}/inbox`);
  const card = region(member, "Private entry in abandoned");
  await button(card, "End it").click();
  await button(card, "End private entry").click();
  await expect(card).toBeHidden();
  await sandbox.sh("true");
  await server.pols(["rm", sandbox.name]);
});
