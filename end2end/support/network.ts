// An HTTP proxy between a browser and one server on loopback, which can be slow, impatient or deaf.

import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";

const SLICE_MILLIS = 20;

export class Network {
  /** Towards the browser, for each WebSocket. */
  bytesPerSecond = Infinity;
  /** What WebSockets have carried to the browser. */
  deliveredBytes = 0;
  socketsOpened = 0;
  /** How many WebSockets were cut for idleness. */
  socketsCut = 0;
  readonly #listener;
  readonly #connections = new Map<Socket, { isWebSocket: boolean; deaf: boolean }>();
  #discarding = false;

  constructor(serverPort: number, idleLimitMillis = 0) {
    this.#listener = createServer({ noDelay: true }, (browser) => {
      const server = connect({ host: "127.0.0.1", port: serverPort, noDelay: true });
      const link = { isWebSocket: false, deaf: false };
      this.#connections.set(browser, link);

      browser.on("data", (bytes) => {
        // Browsers tunnel WebSockets, and send other requests as they are.
        if (!link.isWebSocket && bytes.toString("latin1", 0, 8) === "CONNECT ") {
          // Chromium also tries to reach its makers.
          if (!bytes.includes(`CONNECT localhost:${serverPort} `)) return void browser.destroy();
          link.isWebSocket = true;
          link.deaf = this.#discarding;
          this.socketsOpened += 1;
          if (idleLimitMillis > 0) browser.setTimeout(idleLimitMillis);
          browser.write("HTTP/1.1 200 OK\r\n\r\n");
        } else if (!link.deaf) server.write(bytes);
      });
      server.on("data", (bytes) => {
        if (link.deaf) return;
        const slice = link.isWebSocket ? (this.bytesPerSecond * SLICE_MILLIS) / 1000 : Infinity;
        if (bytes.length > slice) server.pause().unshift(bytes.subarray(slice));
        const sent = bytes.subarray(0, Math.min(slice, bytes.length));
        browser.write(sent);
        if (link.isWebSocket) this.deliveredBytes += sent.length;
        if (slice < Infinity)
          setTimeout(server.pause().resume.bind(server), (SLICE_MILLIS * sent.length) / slice);
      });
      browser.on("timeout", () => {
        if (link.deaf) return;
        this.socketsCut += 1;
        browser.destroy();
      });
      server.on("close", () => link.deaf || browser.end());
      browser.on("close", () => {
        this.#connections.delete(browser);
        server.destroy();
      });
      for (const socket of [browser, server]) socket.on("error", () => socket.destroy());
    });
  }

  /** Returns the `proxy` option of a browser context. */
  async listen(): Promise<{ server: string }> {
    await once(this.#listener.listen(0, "127.0.0.1"), "listening");
    return { server: `http://127.0.0.1:${(this.#listener.address() as AddressInfo).port}` };
  }

  /** Every WebSocket that is open now, or opens before `mend`, stays open and carries nothing. */
  discard(): void {
    this.#discarding = true;
    for (const link of this.#connections.values()) link.deaf = link.isWebSocket;
  }

  mend(): void {
    this.#discarding = false;
  }

  /** Both ends of every connection see it close. */
  cut(): void {
    for (const browser of this.#connections.keys()) browser.destroy();
  }

  close(): void {
    this.#listener.close();
    this.cut();
  }
}
