// The desktop and its browser.

import { type Browser, chromium, expect } from "@playwright/test";
import { Sandbox } from "../../../end2end/support/sandbox.ts";
import { Viewer } from "../viewer.ts";
import { type Fixture, KIB, type LimitCase, MIB, SANDBOX, text } from "./case.ts";

/** It acts as a person, so it must not come within 30 seconds of the agent's cases below. */
export async function clipboardCase({ server, bash }: Fixture): Promise<LimitCase> {
  const link = await new Sandbox(server, "bench").share();
  return {
    name: "A clipboard of 1 MiB",
    size: 1020 * KIB,
    before: () => bash("timeout 60 xclip -selection clipboard </dev/null &>/dev/null"),
    work: async (bytes) => {
      const viewer = await Viewer.connect(link.websockify_url);
      viewer.paste("x".repeat(bytes));
      await bash(
        `timeout 20 bash -c 'until (($(xclip -selection clipboard -out | wc -c) == ${bytes})); do :; done'`,
      );
      viewer.close();
    },
  };
}

export function desktopCases({ api }: Fixture): LimitCase[] {
  let browser: Browser | undefined;
  return [
    {
      name: "10,000 typed characters",
      size: 10_000,
      work: (count) => api("POST", `${SANDBOX}/computer/input`, { action: "type", text: text(count) }),
    },
    {
      name: "A DevTools message of 128 MiB",
      size: 127 * MIB,
      before: async () => {
        const address = await api<{ websocket_url: string }>("POST", `${SANDBOX}/computer/devtools`);
        browser = await chromium.connectOverCDP(address.websocket_url);
      },
      work: async (bytes) => {
        const page = browser?.contexts()[0]?.pages()[0];
        expect((await page?.evaluate((length) => "x".repeat(length), bytes))?.length).toBe(bytes);
      },
      after: async () => browser?.close(),
    },
  ];
}
