// Types for imports that bring none.

declare module "*.css" {
  const text: string;
  export default text;
}

/** The part of noVNC's docs/API.md that the viewer uses, and the inner interface of its decoders. */
declare module "@novnc/novnc" {
  export interface Socket {
    /** True, after going `back` so many bytes, if fewer than `bytes` have come. */
    rQwait(what: string, bytes: number, back?: number): boolean;
    rQshift8(): number;
    rQshift32(): number;
    rQshiftBytes(length: number, copy: boolean): Uint8Array;
  }
  export interface PendingFrame {
    ready: boolean;
    promise: Promise<void>;
    frame?: VideoFrame;
  }
  export interface Display {
    videoFrame(x: number, y: number, width: number, height: number, frame: PendingFrame): void;
  }
  export interface Decoder {
    /** False if it is to be called again with more data. */
    decodeRect(
      x: number,
      y: number,
      width: number,
      height: number,
      socket: Socket,
      display: Display,
    ): boolean;
  }
  export default class RFB extends EventTarget {
    constructor(target: HTMLElement, channel: WebSocket);
    _decoders: Record<number, Decoder>;
    background: string;
    focusOnClick: boolean;
    scaleViewport: boolean;
    viewOnly: boolean;
    clipboardPasteFrom(text: string): void;
    disconnect(): void;
    toBlob(callback: BlobCallback): void;
    /** Presses and releases the key unless `down` says which. */
    sendKey(keysym: number, code: string | null, down?: boolean): void;
  }
}
