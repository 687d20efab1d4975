// The console's pages about agents, with real MCP clients on the other side.

import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { expect } from "@playwright/test";
import { Webhook } from "standardwebhooks";
import { check } from "../support/accessibility.ts";
import { button, hydrated, link, region, textbox, visit } from "../support/console.ts";
import { refusal, SERVER_AWAY } from "../support/fixtures.ts";
import { api, connect, http, polsMcp, stdio, test } from "../support/mcp/agent.ts";
import { Sandbox } from "../support/sandbox.ts";

test("a destructive call waits in the Inbox until a person answers", async ({ agent, member, server }) => {
  const sandbox = (await Sandbox.create(server, "precious")).name;
  await visit(member, `${server.url}/account`);
  await button(member, "New API key").click();
  await textbox(member.getByRole("dialog"), "Name").fill("careful");
  await member.getByRole("radio", { name: /^Ask before destructive/ }).check();
  await button(member, "Create key").click();
  const key = await textbox(member, "New API key").inputValue();
  const careful = await agent(polsMcp([], { POLS_URL: server.url, POLS_API_KEY: key }));
  await careful.call("sandbox_exec", { sandbox, command: ["true"] });

  const denied = careful.refusal("sandbox_delete", { sandbox });
  await link(member, "Inbox 1 waiting").click();
  const card = region(member, "Delete the sandbox precious?");
  await expect(card).toContainText("DELETE /sandboxes/precious");
  await check(member);
  await button(card, "Deny").click();
  expect(await denied).toContain("denied it");
  await expect(card).toBeHidden();

  const approved = careful.call("sandbox_delete", { sandbox });
  await button(card, "Approve once").click();
  expect(await approved).toMatchObject({ status: "deleted" });

  await visit(member, `${server.url}/account`);
  await button(member, "Rules of careful").click();
  await textbox(member.getByRole("dialog"), "Rules").fill("deny tool org_stats");
  await button(member.getByRole("dialog"), "Save rules").click();
  await expect(member.getByText("Has rules")).toBeVisible();
  expect(await careful.refusal("org_stats", {})).toContain("the key's rule `deny tool org_stats`");
});

for (const javaScriptEnabled of [true, false])
  test(`a second click on Approve does not approve the next call, with JavaScript ${javaScriptEnabled ? "on" : "off"}`, async ({
    login,
    member,
    newBrowser,
    server,
  }) => {
    await visit(member, `${server.url}/account`);
    await button(member, "New API key").click();
    await textbox(member.getByRole("dialog"), "Name").fill(`clicked ${String(javaScriptEnabled)}`);
    await member.getByRole("radio", { name: /^Ask before destructive/ }).check();
    await button(member, "Create key").click();
    const headers = { authorization: `Bearer ${await textbox(member, "New API key").inputValue()}` };
    const call = (method: string, path: string) => fetch(`${server.url}/api/v1${path}`, { method, headers });
    const volumes = ["first", "second", "third"];
    for (const name of volumes) {
      await server.pols(["volume", "create", name, "--size", "16MiB"]);
      expect((await call("DELETE", `/volumes/${name}`)).status).toBe(428);
    }

    const page = await newBrowser({ storageState: login, javaScriptEnabled });
    await page.goto(`${server.url}/inbox`);
    const card = (name: string) => region(page, `Delete the volume ${name}?`);
    await button(card("first"), "Approve once").hover();
    // The second click comes once the next card is under the pointer.
    for (const clickCount of [1, 2]) {
      await page.mouse.down({ clickCount });
      await page.mouse.up({ clickCount });
      await expect(card("first")).toHaveCount(0);
    }
    await button(card("third"), "Deny").click();
    await expect(card("third")).toBeHidden();
    expect(await (await call("GET", "/approvals")).json()).toMatchObject({
      items: [{ summary: "Delete the volume second" }],
    });

    await call("DELETE", "/keys/current");
    if (!javaScriptEnabled) await page.reload();
    await expect(card("second")).toBeHidden();
    for (const name of volumes) await server.pols(["volume", "rm", name]);
  });

test("Connections shows clients and workspaces as they come and go, and never a key", async ({
  agent,
  allowedComplaints,
  member,
  server,
}) => {
  allowedComplaints.push(refusal(400));
  await visit(member, `${server.url}/connections`);
  await expect(textbox(member, "Claude Code set-up")).toHaveValue(
    "claude mcp add --scope user pols -- pols mcp",
  );
  const clients = member.getByRole("table", { name: "MCP clients" }).getByRole("row");
  const overStdio = clients.filter({ hasText: "embedenv tools" }).filter({ hasText: "stdio" });
  const client = await connect(stdio(server, "embedenv"));
  await expect(overStdio).toContainText(/pols tests 1.*bootstrap.*None yet/);
  await client.callTool({ name: "list_files" });
  await expect(overStdio).toContainText("list_files");
  await (await agent(http(server, "microsandbox"), "Python")).call("volume_list");
  await expect(clients.filter({ hasText: "volume_list" })).toContainText(/mcp.*HTTP/);
  const workspace = member
    .getByRole("table", { name: "Ephemeral sandboxes" })
    .getByRole("row", { name: /workspace-/ });
  await expect(workspace).toContainText(/Running.*vCPU.*MiB/);
  await check(member);
  expect(await member.content()).not.toContain(server.apiKey);
  await client.close();
  await expect(overStdio).toBeHidden();
  await workspace
    .getByRole("button", { name: /^Delete/ })
    .first()
    .click();
  await member
    .getByRole("dialog")
    .getByRole("button", { name: /^Delete/ })
    .click();
  await expect(workspace).toBeHidden();

  // A rule can name every tool that any toolset has.
  const toolsets = await Promise.all(
    ["pols", "microsandbox", "embedenv"].map((toolset) => agent(http(server, toolset))),
  );
  const rules = toolsets.flatMap(({ tools }) => tools.map((tool) => `deny tool ${tool.name}`)).join("\n");
  await link(member, "Keys and tool policy").click();
  await hydrated(member);
  const policy = region(member, "Tool policy");
  for (const [typed, stored] of [
    [`${rules}\nask tool nonsense`, ""],
    [rules, rules],
    ["", ""],
  ] as const) {
    await textbox(policy, "Rules").fill(typed);
    await button(policy, "Save the tool policy").click();
    if (typed !== stored)
      await expect(policy.getByRole("alert")).toContainText(`Line ${typed.split("\n").length},`);
    await expect
      .poll(async () => (await api(server, "GET", "/tool-policy")).json() as Promise<unknown>)
      .toMatchObject({ org_rules: stored });
  }
});

test("the older transport and a webhook to this host each need the operator's leave", async ({
  agent,
  allowedComplaints,
  member,
  server,
  sandbox,
}) => {
  allowedComplaints.push(refusal(409), SERVER_AWAY);
  const deliveries: { body: string; headers: Record<string, string> }[] = [];
  const receiver = createServer((request, response) => {
    void text(request).then((body) => {
      deliveries.push({ body, headers: request.headers as Record<string, string> });
      // The second is the first try of the request for help.
      response.writeHead(deliveries.length === 2 ? 500 : 204).end();
    });
  }).listen(0, "127.0.0.1");
  await once(receiver, "listening");
  await visit(member, `${server.url}/settings`);
  await textbox(member, "Address").fill(`http://127.0.0.1:${(receiver.address() as AddressInfo).port}/hook`);
  await button(member, "Save the webhook").click();
  const verifier = new Webhook(await textbox(member, "Signing secret").inputValue());
  await button(member, "Send a test").click();
  await expect(member.getByRole("alert")).toContainText("not a public address");
  const url = `${server.url}/api/mcp/sse?token=${server.apiKey ?? ""}`;
  expect((await fetch(url)).status).toBe(404);

  await server.stop();
  await server.start("--allow-mcp-sse", "--egress-allow-range", "127.0.0.1/32");
  try {
    expect((await fetch(`${url}x`)).status).toBe(401);
    const old = await agent({ url, headers: {} });
    expect(await old.call("run_code", { code: "print(6 * 7)" })).toMatchObject({ stdout: "42\n" });
    expect(await server.json("connections")).toMatchObject([{ transport: "sse", last_tool: "run_code" }]);
    await old.close();
    expect(server.log).not.toContain(server.apiKey);

    await button(member, "Send a test").click();
    await expect(member.getByText("The webhook took a test message.")).toBeVisible();
    await server.pols(["ask", sandbox.name, "Which <b>colour</b>?", "--no-wait"]);
    await expect.poll(() => deliveries.length).toBe(3);
    const asked = { type: "help.requested", data: { reason: "Which <b>colour</b>?" } };
    expect(deliveries.map(({ body, headers }) => verifier.verify(body, headers))).toMatchObject([
      { type: "test" },
      asked,
      asked,
    ]);
    expect(deliveries[2]?.headers["webhook-id"]).toBe(deliveries[1]?.headers["webhook-id"]);

    await link(member, "Inbox 1 waiting").click();
    const card = region(member, `Help in ${sandbox.name}`);
    await expect(card).toContainText("Which <b>colour</b>?");
    await textbox(card, "Note to the agent").fill("Blue");
    await button(card, "Reply").click();
    await expect(member.getByText("Nothing is waiting")).toBeVisible();
    expect(await server.pols(["events", sandbox.name, "-n", "1"])).toContain("done: Blue");
  } finally {
    receiver.close();
    await server.stop();
    await server.start();
  }
});
