// `npm run screenshot` retakes the pictures in docs/. The agents are the real programs, with a scripted model.

import { resolve } from "node:path";
import { expect, type Page } from "@playwright/test";
import { check } from "../support/accessibility.ts";
import {
  button,
  DesktopPane,
  link,
  logIn,
  region,
  status,
  step,
  TerminalPane,
  visit,
} from "../support/console.ts";
import { test } from "../support/fixtures.ts";
import { connect, stdio } from "../support/mcp/agent.ts";
import { bindModelKeys, withModels } from "../support/models.ts";
import { Sandbox } from "../support/sandbox.ts";

const PAGE = `<!doctype html><html lang=en><meta charset=utf-8><title>Tea shop</title><link rel=icon href=data:,>
<body style="margin:2rem;font:16px sans-serif"><h1>Your cart</h1>
<p>Green tea × <input aria-label=Quantity type=number value=2 style="width:3rem"> €5.00</p><button>Pay</button>`;
const CART = `"""Prices of a shopping cart, in cents."""

from dataclasses import dataclass


@dataclass
class Item:
    name: str
    price: int


def total(items: list[Item]) -> int:
    return sum(item.price for item in items)
`;
const TEST = `import unittest

from cart import Item, total


class Totals(unittest.TestCase):
    def test_quantity(self):
        self.assertEqual(total([Item("tea", 250, quantity=2)]), 500)
`;
const SCRIPTS = {
  "Add quantities to the cart": [
    { say: "I will start with a test that fails.", write: "/home/user/shop/test_cart.py", text: TEST },
    { run: "cd shop && python3 -m unittest -q" },
    {
      run: String.raw`cd shop && sed -i 's/^    price: int$/&\n    quantity: int = 1/; s/item.price for/item.price * item.quantity for/' cart.py`,
    },
    { run: "mv NOTES README.md && python3 -m venv --without-pip .venv && python3 -m unittest -q" },
    { ask: "What should a quantity of 0 do?", options: ["Remove the item", "Raise an error"] },
    { say: "Done." },
  ],
  "Find out why the nightly import is slow": [{ run: "sleep 900" }],
  "Write the release notes": [{ run: "echo '# 1.4' >CHANGES.md" }, { say: "The notes are in CHANGES.md." }],
};

async function save(page: Page, name: string): Promise<void> {
  // Nothing says when a desktop's browser has finished painting, or the first samples have come.
  await page.waitForTimeout(6000);
  await page.screenshot({ path: resolve(import.meta.dirname, `../../docs/${name}.png`) });
  await check(page);
}

test("a day's work", async ({ ownServer: server, newBrowser }) => {
  await withModels(server, SCRIPTS, async () => {
    await bindModelKeys(server);
    const page = await newBrowser({ colorScheme: "dark" });
    await logIn(page, server);
    const [shop, checkout] = [await Sandbox.create(server, "shop"), await Sandbox.create(server, "checkout")];
    await shop.sh("mkdir shop; echo 'A small shop.' >shop/NOTES; cat >shop/cart.py", CART);
    for (const sandbox of [shop, checkout]) {
      await sandbox.sh("mkdir site && cat >site/index.html", PAGE);
      await server.pols([
        "service",
        "add",
        sandbox.name,
        "web",
        "--",
        "python3",
        "-m",
        "http.server",
        "-d",
        "site",
        "3000",
      ]);
    }
    await shop.publish(3000);
    await checkout.share("--view-only");
    const [quantities = "", slow = "", notes = ""] = Object.keys(SCRIPTS);
    const start = (...args: string[]) => server.pols(["agent", "start", "--detach", ...args]);
    await start("claude", "--sandbox", shop.name, quantities);
    await start("codex", "--name", "importer", "--label", "team=data", slow);
    await start("claude", "--name", "release", notes);

    await visit(page, shop.page());
    await expect(status(page, "Agent's state")).toHaveText("Needs you");
    await expect(new TerminalPane(page).screen).toContainText("quantity of 0");
    await save(page, "agent");

    await link(page, "Changes").click();
    await expect(page.locator(".hljs-keyword").first()).toBeVisible();
    await save(page, "changes");
    await link(page, "History").click();
    await step(page, "sed -i").click();
    await expect(region(page, "Step").locator("ins").first()).toBeVisible();
    await save(page, "history");

    const agent = await connect(stdio(server));
    const call = (name: string, args: object) =>
      agent.callTool({ name, arguments: { sandbox: checkout.name, ...args } });
    await server.pols(["browser", "go", checkout.name, "http://localhost:3000"]);
    await call("computer_click", { x: 1200, y: 760 });
    await visit(page, `${server.url}/sandboxes`);
    await save(page, "console");

    await DesktopPane.open(page, checkout.page("desktop"));
    await call("help_request", {
      reason: "The cart is ready. Please pay with the test card.",
      wait_seconds: 1,
    });
    await button(page, "Take control").click();
    await save(page, "takeover");
    await agent.close();
  });
});
