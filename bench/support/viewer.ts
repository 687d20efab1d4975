// A VNC client that asks for raw pixels, and perhaps video, and drops them.

import { EventEmitter, once } from "node:events";
import { feeder, openUnix, openWebSocket, type Parser, type Wire } from "./wire.ts";

const [FRAMEBUFFER_UPDATE, BELL] = [0, 2];
const ONLY_RAW_ENCODING = [2, 0, 0, 1, 0, 0, 0, 0];
const VIDEO = Buffer.from("pols");
const VIDEO_AND_RAW = [2, 0, 0, 2, ...VIDEO, 0, 0, 0, 0];
const PIXEL_BYTES = 4;
const TIMEOUT_MILLIS = 30_000;

export class Viewer {
  pixelBytes = 0;
  updates = 0;
  frames = 0;
  #wire: Wire | undefined;
  #size: Buffer = Buffer.alloc(4);
  #follows = false;
  readonly #events = new EventEmitter();

  /** Takes a WebSocket's URL, or the path of the VNC server's own socket. */
  static async connect(address: string, { cookie = "", video = false } = {}): Promise<Viewer> {
    const viewer = new Viewer();
    const [receive, ready] = [feeder(viewer.#protocol(video)), viewer.#next("ready")];
    viewer.#wire = await (address.startsWith("/")
      ? openUnix(address, receive)
      : openWebSocket(new URL(address), receive, cookie));
    await ready;
    return viewer;
  }

  async fetchScreen(): Promise<void> {
    this.#request(false);
    await this.#next("update");
  }

  /** From now on asks for each change, as a browser does. */
  async follow(): Promise<void> {
    this.#follows = true;
    await this.fetchScreen();
  }

  /** Resolves at the next update. */
  async type(letter: string): Promise<void> {
    const key = (down: number) => [4, down, 0, 0, 0, 0, 0, letter.charCodeAt(0)];
    this.#send([...key(1), ...key(0)]);
    await this.#next("update");
  }

  paste(text: string): void {
    const head = Buffer.from([6, 0, 0, 0, 0, 0, 0, 0]);
    head.writeUInt32BE(text.length, 4);
    this.#wire?.send(Buffer.concat([head, Buffer.from(text, "latin1")]));
  }

  close(): void {
    this.#wire?.close();
  }

  #next(event: "ready" | "update"): Promise<unknown> {
    return once(this.#events, event, { signal: AbortSignal.timeout(TIMEOUT_MILLIS) });
  }

  #send(bytes: Iterable<number>): void {
    this.#wire?.send(Buffer.from([...bytes]));
  }

  #request(incremental: boolean): void {
    this.#send([3, Number(incremental), 0, 0, 0, 0, ...this.#size]);
  }

  *#protocol(video: boolean): Parser {
    this.#send(yield { take: 12 });
    yield { stream: (yield { take: 1 }).readUInt8() };
    this.#send([1]);
    yield { stream: 4 };
    this.#send([1]);
    const init = yield { take: 24 };
    this.#size = init.subarray(0, 4);
    yield { stream: init.readUInt32BE(20) };
    this.#send(video ? VIDEO_AND_RAW : ONLY_RAW_ENCODING);
    this.#events.emit("ready");
    for (;;) {
      const type = (yield { take: 1 }).readUInt8();
      if (type === BELL) continue;
      if (type !== FRAMEBUFFER_UPDATE) throw new Error(`the VNC server sent a message of type ${type}`);
      for (let left = (yield { take: 3 }).readUInt16BE(1); left > 0; left--) {
        const rectangle = yield { take: 12 };
        if (rectangle.subarray(8).equals(VIDEO)) {
          yield { stream: (yield { take: 5 }).readUInt32BE() };
          this.frames += 1;
          continue;
        }
        const bytes = rectangle.readUInt16BE(4) * rectangle.readUInt16BE(6) * PIXEL_BYTES;
        yield { stream: bytes };
        this.pixelBytes += bytes;
      }
      this.updates += 1;
      if (this.#follows) this.#request(true);
      this.#events.emit("update");
    }
  }
}
