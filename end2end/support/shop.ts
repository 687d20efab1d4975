// A sandbox with the login page of shop.py, whose states differ in colour.

import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { Page } from "@playwright/test";
import { Sandbox } from "./sandbox.ts";
import type { Server } from "./server.ts";

export const [BLUE, MAGENTA, YELLOW, GREEN] = [
  [0, 0, 255],
  [255, 0, 255],
  [255, 255, 0],
  [0, 255, 0],
];

export async function openShop(server: Server, name: string, password: string): Promise<Sandbox> {
  const shop = await Sandbox.create(server, name);
  await shop.sh("cat >shop.py", readFileSync(join(import.meta.dirname, "shop.py")));
  await shop.serve(8080, `python3 shop.py ${createHash("sha256").update(password).digest("hex")}`);
  return shop;
}

/** Of every frame, in turn. */
export function recordedColours(page: Page, sandbox: string): Promise<number[][]> {
  return page.evaluate(async (id) => {
    const colours = [];
    for (let at: string | null = new Date(0).toISOString(); at;) {
      const frame: Response = await fetch(`/recordings/${id}?at=${at}`);
      at = frame.headers.get("pols-until");
      if (frame.status !== 200) continue;
      const canvas = new OffscreenCanvas(1, 1).getContext("2d");
      canvas?.drawImage(await createImageBitmap(await frame.blob()), -300, -800);
      colours.push(
        [...(canvas?.getImageData(0, 0, 1, 1).data ?? [])]
          .slice(0, 3)
          .map((channel) => (channel > 127 ? 255 : 0)),
      );
    }
    return colours;
  }, sandbox);
}
