import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { extname, join } from "node:path";
import { expect, type Locator, type Page } from "@playwright/test";
import type { Link } from "./sandbox.ts";

/** Opens a link in Debian's noVNC, and returns its canvas. */
export async function openStockNoVnc(page: Page, link: Link): Promise<Locator> {
  const files = createServer((request, response) => {
    const path = join("/usr/share/novnc", new URL(request.url ?? "", "http://localhost").pathname);
    const type = extname(path) === ".js" ? "text/javascript" : "text/html";
    readFile(path).then(
      (bytes) => response.setHeader("content-type", type).end(bytes),
      () => response.writeHead(204).end(),
    );
  });
  await once(files.listen(0, "127.0.0.1").unref(), "listening");
  page.once("close", () => files.close());

  const { hostname, port, pathname, search } = new URL(link.websockify_url);
  const settings = new URLSearchParams({
    host: hostname,
    port,
    path: pathname.slice(1) + search,
    scale: "true",
  });
  await page.goto(
    `http://127.0.0.1:${(files.address() as AddressInfo).port}/vnc_lite.html?${settings.toString()}`,
  );
  await expect(page.getByText(/^Connected/)).toBeVisible();
  return page.locator("#screen canvas");
}
