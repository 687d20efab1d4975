// What a page at another origin can do to an app, in the browser of someone who has the app open.

import { once } from "node:events";
import { readFileSync } from "node:fs";
import http from "node:http";
import tls from "node:https";
import type { AddressInfo } from "node:net";
import { expect, type Page } from "@playwright/test";
import { heading } from "../support/console.ts";
import { Sandbox } from "../support/sandbox.ts";
import { ACCESSES, openThroughLink, test, tlsFile } from "./fixtures.ts";
import { copyProject } from "./install.ts";

const APP = "The app on 8000";
const serve = (port: number) => `python3 unguarded/app.py ${port}`;

const fetches = (options: RequestInit) => (page: Page, url: string) =>
  page.evaluate(
    ([url, options]) =>
      fetch(url, { credentials: "include", ...options }).then((answer) => answer.text(), String),
    [url, options] as const,
  );

const posts = (referrerPolicy: string) => async (page: Page, url: string) => {
  await page.setContent(
    `<meta name="referrer" content="${referrerPolicy}"><form method="post" action="${url}"><button>Post</button></form>`,
  );
  await Promise.all([page.waitForEvent("load"), page.getByRole("button").click()]);
  return page.locator("body").innerText();
};

/** Each gives the text that came of it. */
const ATTEMPTS: Record<string, (page: Page, url: string) => Promise<string>> = {
  fetch: fetches({}),
  "fetch-with-preflight": fetches({ method: "PUT" }),
  "blind-fetch": fetches({ mode: "no-cors" }),
  "blind-post": fetches({ mode: "no-cors", method: "POST", referrerPolicy: "no-referrer" }),
  form: posts("origin"),
  // This one's Origin is `null`, like that of an app's own form under helmet.
  "form-without-referrer": posts("no-referrer"),
  frame: async (page, url) => {
    await page.setContent(`<iframe src="${url}"></iframe>`);
    return page.frameLocator("iframe").locator("body").innerText();
  },
};

let neighbour: Sandbox;
let foreignSite: http.Server;
let foreignOrigin: string;

test.beforeAll(async ({ server, sandbox, https }) => {
  neighbour = await Sandbox.create(server, "neighbour");
  for (const where of [sandbox, neighbour]) await copyProject(where, "unguarded");
  // A real server, since Chromium itself keeps a page from page.route away from loopback.
  foreignSite = https
    ? tls.createServer({ cert: readFileSync(tlsFile("site.pem")), key: readFileSync(tlsFile("site.key")) })
    : http.createServer();
  foreignSite.on("request", (_, response: http.ServerResponse) =>
    response.setHeader("content-type", "text/html").end("<h1>Elsewhere</h1>"),
  );
  await once(foreignSite.listen(0, "127.0.0.1"), "listening");
  foreignOrigin = `${https ? "https" : "http"}://foreign.test:${(foreignSite.address() as AddressInfo).port}`;
});

test.afterAll(async ({ server }) => {
  foreignSite.close().closeAllConnections();
  await server.pols(["rm", neighbour.name]);
});

for (const access of ACCESSES)
  for (const source of ["a foreign site", "another sandbox's port", "a public port of the same sandbox"]) {
    // That a public port lets every attempt through shows that it is pols which stops them elsewhere.
    const isOpen = access === "public";
    test(`a page of ${source} ${isOpen ? "can" : "cannot"} post to, fetch or frame an app (${access})`, async ({
      start,
      publish,
      open,
      allowedComplaints,
    }) => {
      if (!isOpen)
        allowedComplaints.push(/status of 40[13]|CORS policy|net::ERR_|frame-ancestors|X-Frame-Options/);
      const output = await start(8000, serve(8000));
      const { page, origin } = await open(access, 8000);
      await expect(heading(page, APP)).toBeVisible();

      let [from, title] = [foreignOrigin, "Elsewhere"];
      if (source === "another sandbox's port") {
        await start(8001, serve(8001), neighbour);
        [from, title] = [await publish(8001, access, neighbour), "The app on 8001"];
        if (access === "link") {
          const tab = await openThroughLink(await page.context().newPage(), neighbour, 8001);
          await expect(heading(tab, title)).toBeVisible();
        }
      } else if (source === "a public port of the same sandbox") {
        await start(8001, serve(8001));
        [from, title] = [await publish(8001, "public"), "The app on 8001"];
      }

      const other = await page.context().newPage();
      for (const [name, attempt] of Object.entries(ATTEMPTS)) {
        await other.goto(from);
        await expect(heading(other, title)).toBeVisible();
        const text = await attempt(other, `${origin}/attempt/${name}`);
        if (isOpen && !name.startsWith("blind")) expect.soft(text, name).toContain(APP);
        else expect.soft(text, name).not.toContain(APP);
      }

      // The visitor is still let in, and once the app has logged this it has logged all before it.
      await page.goto(`${origin}/afterwards`);
      await expect(heading(page, APP)).toBeVisible();
      await expect.poll(output).toContain("GET /afterwards");
      const arrived = new Set((await output()).match(/(?<=\/attempt\/)\S+/g));
      expect([...arrived], "what reached the app").toEqual(isOpen ? Object.keys(ATTEMPTS) : []);
    });
  }
