// `npm run screenshot` retakes the pictures in docs/ from a real server and sandbox.

import { resolve } from "node:path";
import { expect } from "@playwright/test";
import { button, DesktopPane, link, region, TerminalPane, visit } from "../support/console.ts";
import { test } from "../support/fixtures.ts";
import { connect, stdio } from "../support/mcp/agent.ts";
import { Sandbox } from "../support/sandbox.ts";

const PAGE = `<!doctype html><title>Hello</title>
<body style="margin:0;height:100vh;display:grid;place-content:center;font:44px Inter Variable,sans-serif">
<h1 style="margin:0">Hello from a sandbox</h1><p>Served on its own loopback, shown in its own browser.</p>`;

test("the workbench, a request for help and the replay", async ({ newBrowser, login, server }) => {
  const page = await newBrowser({ storageState: login, colorScheme: "dark" });
  const save = async (name: string) => {
    // Nothing says when the desktop's browser has finished painting.
    await page.waitForTimeout(3000);
    await page.screenshot({ path: resolve(import.meta.dirname, `../../docs/${name}.png`) });
  };
  const sandbox = await Sandbox.create(server, "web-agent");
  await sandbox.sh("mkdir site && cat >site/index.html", PAGE);
  await sandbox.serve(3000, "python3 -m http.server -d site 3000");
  await server.pols(["browser", "go", sandbox.name, "http://localhost:3000"]);

  const terminal = await TerminalPane.open(page, sandbox.page("workbench?path=site"));
  await expect(new DesktopPane(page).connection).toHaveText("Live");
  await button(page, "Activity").click();
  await terminal.run("htop");
  await expect(terminal.screen).toContainText("Load average");
  const agent = await connect(stdio(server));
  const call = (name: string, args: object) =>
    agent.callTool({ name, arguments: { sandbox: sandbox.name, ...args } });
  await call("sandbox_exec", { command: ["sh", "-c", "curl -sI localhost:3000 | head -1"] });
  await call("computer_click", { x: 1200, y: 760 });
  await save("console");

  await link(page, "Desktop").click();
  await call("help_request", { reason: "The page is up. Please check its heading.", wait_seconds: 1 });
  await button(page, "Take control").click();
  await save("takeover");
  await button(page, "Hand back").click();
  await agent.close();

  await visit(page, sandbox.page("replay"));
  await region(page, "Replay")
    .getByRole("button", { name: /Desktop input/ })
    .click();
  await save("replay");
});

const CART = `"""Prices of a shopping cart, in cents."""

from dataclasses import dataclass


@dataclass
class Item:
    name: str
    price: int


def total(items: list[Item]) -> int:
    return sum(item.price for item in items)
`;
const WORK = String.raw`cd shop; mkdir tests; mv NOTES README.md; python3 -m venv --without-pip .venv
sed -i 's/^    price: int$/&\n    quantity: int = 1/; s/item.price for/item.price * item.quantity for/' cart.py
printf 'from cart import Item, total\n\nassert total([Item("tea", 250, quantity=2)]) == 500\n' >tests/test_cart.py
PYTHONPATH=. python3 tests/test_cart.py`;

test("changes", async ({ newBrowser, login, server }) => {
  const page = await newBrowser({ storageState: login, colorScheme: "dark" });
  const sandbox = await Sandbox.create(server, "shop-agent");
  await sandbox.sh("mkdir shop; echo 'A small shop.' >shop/NOTES; cat >shop/cart.py", CART);
  await server.pols(["checkpoint", "new", sandbox.name, "before-quantities"]);
  await sandbox.sh(WORK);
  await visit(page, sandbox.page("changes?from=before-quantities"));
  await expect(page.locator(".hljs-keyword").first()).toBeVisible();
  await page.screenshot({ path: resolve(import.meta.dirname, "../../docs/changes.png") });
});
