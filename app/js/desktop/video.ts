// Decodes the video that the server puts among the VNC updates; see crates/rfb/src/mixer.rs.
//
// noVNC has an H.264 decoder of its own, but that needs a stream for each rectangle, and hangs after an error.

import type RFB from "@novnc/novnc";
import type { Decoder, Display, PendingFrame, Socket } from "@novnc/novnc";

/** As in crates/rfb/src/encodings.rs. */
const VIDEO_ENCODING = 0x706f6c73;
/** noVNC offers this once it has decoded a test frame. */
const H264_ENCODING = 50;
const SET_ENCODINGS = 2;
const HEADER_BYTES = 5;
/** Constrained Baseline, at a level that covers the largest screen. */
const CODEC = "avc1.42e033";
const DECODE_MILLIS = 5000;
/** The first failure turns to the software decoder, and the second to plain VNC. */
const MAX_FAILURES = 2;

let failures = 0;

/** Call it before the handshake. After `failed`, the connection can only be closed. */
export function acceptVideo(rfb: RFB, socket: WebSocket, failed: () => void): void {
  if (failures >= MAX_FAILURES) return;
  const decoder = (rfb._decoders[VIDEO_ENCODING] = new VideoRectangles(failed));
  socket.addEventListener("close", () => decoder.close());
  const send = socket.send.bind(socket);
  // noVNC sends each message by itself.
  socket.send = (data: Uint8Array<ArrayBuffer>) => {
    const message = new DataView(data.buffer, data.byteOffset, data.byteLength);
    for (let at = 4; data[0] === SET_ENCODINGS && at + 4 <= data.length; at += 4)
      if (message.getInt32(at) === H264_ENCODING) message.setInt32(at, VIDEO_ENCODING);
    send(data);
  };
}

class VideoRectangles implements Decoder {
  readonly #failed: () => void;
  #decoder: VideoDecoder | undefined;
  /** noVNC reads no further update until this one is drawn. */
  #draw: ((frame: VideoFrame) => void) | undefined;
  #timer: number | undefined;
  #frames = 0;

  constructor(failed: () => void) {
    this.#failed = failed;
  }

  decodeRect(x: number, y: number, width: number, height: number, socket: Socket, display: Display): boolean {
    if (socket.rQwait("video header", HEADER_BYTES)) return false;
    const [length, isKeyframe] = [socket.rQshift32(), socket.rQshift8() === 1];
    if (socket.rQwait("video frame", length, HEADER_BYTES)) return false;
    const data = socket.rQshiftBytes(length, false);

    const pending: PendingFrame = {
      ready: false,
      promise: new Promise((drawn) => {
        this.#draw = (frame) => {
          pending.frame = new VideoFrame(frame, { visibleRect: { x, y, width, height } });
          pending.ready = true;
          drawn();
        };
      }),
    };
    this.#decode(data, isKeyframe);
    display.videoFrame(x, y, width, height, pending);
    return true;
  }

  close(): void {
    clearTimeout(this.#timer);
    if (this.#decoder?.state === "configured") this.#decoder.close();
  }

  #decode(data: Uint8Array, isKeyframe: boolean): void {
    if (isKeyframe) this.#restart();
    // A browser may take the decoder from a hidden tab, which is no fault of the video.
    if (this.#decoder?.state !== "configured") return void setTimeout(this.#failed);
    let waitMillis = DECODE_MILLIS;
    try {
      this.#decoder.decode(
        new EncodedVideoChunk({ type: isKeyframe ? "key" : "delta", timestamp: this.#frames++, data }),
      );
    } catch {
      waitMillis = 0;
    }
    this.#timer = window.setTimeout(() => this.#fail(), waitMillis);
  }

  #restart(): void {
    if (this.#decoder?.state === "configured") return;
    this.#decoder = new VideoDecoder({
      output: (frame) => this.#take(frame),
      error: () => {
        if (this.#draw) this.#fail();
      },
    });
    const hardwareAcceleration = failures > 0 ? "prefer-software" : "no-preference";
    this.#decoder.configure({ codec: CODEC, optimizeForLatency: true, hardwareAcceleration });
  }

  #take(frame: VideoFrame): void {
    clearTimeout(this.#timer);
    const draw = this.#draw;
    this.#draw = undefined;
    try {
      draw?.(frame);
    } catch {
      // The rectangle is outside the frame.
      this.#fail();
    } finally {
      frame.close();
    }
  }

  #fail(): void {
    failures += 1;
    this.close();
    this.#failed();
  }
}
