// The recorded screens, as app/src/history/screens.rs sees them. Times are milliseconds since the epoch.

import type { Listener } from "../events.ts";
import { RecordedDesktop } from "./desktop.ts";
import { RecordedTerminals, type Recording } from "./terminals.ts";

export type ScreensEvent =
  { type: "desktop"; shown: boolean } | { type: "terminal"; name: string } | { type: "failed" };

export function open(
  picture: HTMLImageElement,
  terminalHost: HTMLElement,
  address: string,
  listener: Listener,
) {
  const disposal = new AbortController();
  const emit = (event: ScreensEvent): void => {
    if (!disposal.signal.aborted) listener(JSON.stringify(event));
  };
  const load = async (rest: string): Promise<Response> => {
    const response = await fetch(address + rest, { signal: disposal.signal });
    if (!response.ok) throw new Error(`the server answered ${response.status}`);
    return response;
  };
  const desktop = new RecordedDesktop(picture, load, emit);
  const terminals = new RecordedTerminals(terminalHost, load, emit);
  return {
    setCasts: (json: string): void => terminals.setRecordings(JSON.parse(json) as Recording[]),
    seek(at: number): void {
      desktop.seek(at);
      terminals.seek(at);
    },
    nextChange: (): number => Math.min(desktop.nextChange(), terminals.nextChange()),
    dispose(): void {
      disposal.abort();
      desktop.dispose();
      terminals.dispose();
    },
  };
}
