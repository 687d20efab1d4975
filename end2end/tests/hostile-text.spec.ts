// Whatever people, agents and guests can name is shown as text or refused with a reason.

import { type APIResponse, expect } from "@playwright/test";
import { check } from "../support/accessibility.ts";
import { logIn, visit } from "../support/console.ts";
import { IS_LONG, test } from "../support/fixtures.ts";
import { Sandbox } from "../support/sandbox.ts";

const TEXTS = {
  markup: `<img src=x onerror=alert(1) data-planted>`,
  quotes: `"'\`<!--\\ \${a} {{b}} &amp; %41 ]]>`,
  script: `</script></title><b data-planted>`,
  "right-to-left": "שלום עולם مرحبا بالعالم",
  reversing: "abc\u202edef",
  wide: "W".repeat(60),
  long: "W".repeat(1000),
};
type Kind = keyof typeof TEXTS;

const FAMILIES: Kind[][] = [
  ["markup", "quotes", "script"],
  ["reversing", "right-to-left"],
  ["wide", "long"],
];
/** The texts that are sent before each tour of the pages. */
const TOURS = IS_LONG ? FAMILIES.flat().map((kind) => [kind]) : FAMILIES;

test("every name, title, file name and command stays text, and the layout stays whole @long", async ({
  ownServer: server,
  newBrowser,
}) => {
  test.setTimeout(600_000);
  const page = await newBrowser();
  await logIn(page, server);
  const { request } = page;
  const sandbox = await Sandbox.create(server, "w".repeat(40));
  const own = `sandboxes/${sandbox.name}`;
  const form = (name: string, fields: Record<string, string>) =>
    request.post(`${server.url}/fn/${name}`, { form: fields, headers: { origin: server.url } });
  const api = (path: string, data: object, method = "POST") =>
    request.fetch(`${server.url}/api/v1/${path}`, {
      method,
      data,
      headers: { authorization: `Bearer ${server.apiKey ?? ""}` },
    });
  await form("set_org_rules", { rules: "ask command parked *", wait: "600" });

  let files = 0;
  /** The page that must show the text if it is taken, and how to send it. */
  const inputs: Record<string, [string, (text: string) => Promise<APIResponse>]> = {
    person: ["settings", (name) => form("update_profile", { name, email: "owner@example.test" })],
    org: ["settings", (name) => form("rename_org", { name })],
    "another org": ["system", (name) => form("create_org", { name })],
    invitation: ["settings", (note) => form("create_invitation", { note, role: "viewer", expiry: "3600" })],
    key: ["account", (name) => form("create_key", { name })],
    sandbox: ["sandboxes", (name) => api("sandboxes", { name })],
    template: ["templates", (name) => api("templates", { sandbox: sandbox.name, name })],
    volume: ["volumes", (name) => api("volumes", { name })],
    secret: ["vault", (name) => api("secrets", { values: { [name]: "a value" } })],
    "secret's path": [
      "vault",
      (name) =>
        api(
          `secrets/FILE_${++files}`,
          { kind: "file", path: `/home/user/.s/${name}`, value: "a value" },
          "PUT",
        ),
    ],
    client: [
      "connections",
      (name) =>
        api("mcp-clients", {
          instance: name,
          name,
          version: name,
          // Any other kind leaves the list after 75 seconds, which a tour can outlast.
          transport: "http",
          toolset: "pols",
          tool: name,
          gone: false,
        }),
    ],
    terminal: [`${own}/terminal`, (name) => api(`${own}/terminals`, { name })],
    file: [`${own}/files`, (name) => api(`${own}/files/directories`, { path: name })],
    change: [
      `${own}/changes`,
      (name) => api(`${own}/files/symlinks`, { path: `link ${name}`, target: name }),
    ],
    command: [`${own}/history`, (text) => api(`${own}/exec`, { command: ["echo", text] })],
    "parked command": ["inbox", (text) => api(`${own}/exec`, { command: ["parked", text] })],
    "request for help": ["inbox", (reason) => api(`${own}/help-requests`, { reason })],
  };
  const everywhere = [
    "activity",
    "usage",
    "sandboxes?view=wall",
    own,
    `${own}/desktop`,
    `${own}/settings`,
    `${own}/history?view=checkpoints`,
  ];

  const inspect = async (path: string, kinds: Kind[]) => {
    await visit(page, `${server.url}/${path}`);
    const what = `${path} with ${kinds.join(", ")}`;
    // Long text may be cut short.
    for (const kind of kinds.filter((kind) => kind !== "reversing"))
      await expect(page.getByRole("main"), what).toContainText(TEXTS[kind].slice(0, 40));
    if (["activity", "settings", "connections"].includes(path))
      await expect(page.locator("main")).not.toContainText("\u202e");
    await expect(page.locator("[data-planted]"), what).toHaveCount(0);
    for (const width of [390, 1440]) {
      await page.setViewportSize({ width, height: 900 });
      await expect.poll(() => page.evaluate(() => document.documentElement.scrollWidth), what).toBe(width);
    }
  };

  for (const tour of TOURS) {
    const pages = new Map<string, Kind[]>(everywhere.map((path) => [path, []]));
    for (const kind of tour) {
      for (const [input, [path, send]] of Object.entries(inputs)) {
        const answer = await send(TEXTS[kind]);
        const isTaken = answer.ok() || answer.status() === 428;
        if (!isTaken) {
          expect([400, 404], `${kind} as ${input}`).toContain(answer.status());
          expect(await answer.text()).toMatch(/"detail":"\S+( \S+){3}/);
        } else pages.set(path, [...new Set(pages.get(path)).add(kind)]);
      }
      // The next text will replace the names of the person and the org.
      if (kind !== tour.at(-1)) await inspect("settings", pages.get("settings") ?? []);
      if (kind !== "long" && kind !== "reversing") {
        const invited = await form("create_invitation", { role: "viewer", expiry: "3600" });
        await visit(page, ((await invited.json()) as { value: string }).value);
        await expect(page, `${kind} as org`).toHaveTitle(`Join ${TEXTS[kind]} · pols`);
        await expect(page.locator("[data-planted]"), `${kind} on an invitation`).toHaveCount(0);
      }
    }
    for (const [path, kinds] of pages) {
      await inspect(path, kinds);
      if (tour.includes("long")) await check(page);
    }
    const waiting = (await (
      await request.get(`${server.url}/api/v1/help-requests`, {
        headers: { authorization: `Bearer ${server.apiKey ?? ""}` },
      })
    ).json()) as { items: { id: string }[] };
    for (const { id } of waiting.items) await form("answer_help", { request: id, intent: "decline" });
  }
});
