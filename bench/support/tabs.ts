// Scripted tabs of the list page, which send the requests that real ones do.

import type { Server } from "../../end2end/support/server.ts";
import { cookieOf, type Lab } from "./lab.ts";
import { openWebSocket } from "./wire.ts";

/** The changes after which the list reads again, and how long it gathers them: see app/src/load.rs. */
const MAKES_STALE = /"(everything|sandbox|samples|image|agents|inbox)"/;
const GATHER_MILLIS = 80;

export interface Tab {
  reads: number;
  close(): void;
}

export interface Tabs {
  open: () => Promise<Tab>;
  failures: unknown[];
}

/** Learns from a real tab how the list is read again. */
export async function tabsOf(lab: Lab, server: Server): Promise<Tabs> {
  const page = await lab.page(server);
  const cookie = await cookieOf(page);
  const sent = page.waitForRequest("**/fn/sandboxes_page");
  await page.goto(`${server.url}/sandboxes`);
  const request = await sent;
  await page.goto("about:blank");
  const init = { method: "POST", headers: { ...request.headers(), cookie }, body: request.postData() };
  const readList = async () => {
    const response = await fetch(request.url(), init);
    if (!(await response.text()).includes('"bench')) throw new Error(`the list answered ${response.status}`);
  };

  const failures: unknown[] = [];
  const open = async () => {
    let gathering: NodeJS.Timeout | undefined;
    const read = () => {
      gathering = undefined;
      tab.reads += 1;
      readList().catch((failure: unknown) => failures.push(failure));
    };
    const hear = (change: Buffer) => {
      if (MAKES_STALE.test(change.toString())) gathering ??= setTimeout(read, GATHER_MILLIS);
    };
    const wire = await openWebSocket(new URL("/ws/live", server.url), hear, cookie);
    const close = () => {
      wire.close();
      clearTimeout(gathering);
    };
    const tab = { reads: 0, close };
    return tab;
  };
  return { open, failures };
}
