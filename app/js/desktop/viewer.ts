// noVNC, as app/src/desktop/viewer.rs sees it.

import RFB from "@novnc/novnc";
import type { Listener } from "../events.ts";
import { openSocket } from "./head-start.ts";
import { Keyboard } from "./keyboard.ts";
import { pauseWhileUnseen } from "./pause.ts";
import { Touches } from "./touch.ts";
import { acceptVideo } from "./video.ts";
import { type Point, View } from "./view.ts";
import { watch } from "./watchdog.ts";

type ViewerEvent =
  | { type: "live" | "stale" | "leave" | "too_large" | "input" | "ctrl_used" }
  | { type: "clipboard"; text: string }
  | { type: "zoom"; percent: number; fits: boolean };

/** As in app/src/desktop/panels.rs. */
const CLIPBOARD_BYTES = 500 << 10;
/** As in style/screens.css. */
const MARKER_MILLIS = 4000;
const POINTER_EVENT = 5;
/** How far the wheel turns, with Ctrl, to double the size. */
const ZOOM_WHEEL_PIXELS = 200;

export { connectEarly } from "./head-start.ts";
export const open = (...args: ConstructorParameters<typeof Viewer>) => new Viewer(...args);

class Viewer {
  readonly #host: HTMLElement;
  readonly #control: boolean;
  readonly #listener: Listener;
  readonly #screen = document.createElement("div");
  /** The last picture, shown while there is no connection. */
  readonly #still = document.createElement("canvas");
  readonly #view: View;
  readonly #touches: Touches;
  readonly #keyboard: Keyboard;
  #rfb: RFB | undefined;
  /** Once its handshake is over. */
  #socket: WebSocket | undefined;
  #hangUp: (() => void) | undefined;
  /** Whether something was copied on the desktop since the user could last copy elsewhere. */
  #desktopClipboardIsNewer = false;
  #disposed = false;

  constructor(host: HTMLElement, control: boolean, listener: Listener) {
    this.#host = host;
    this.#control = control;
    this.#listener = listener;
    this.#keyboard = new Keyboard({
      key: (event) => {
        if (event.type === "keydown" && !["Shift", "Control", "Alt"].includes(event.key))
          this.#emit({ type: "input" });
        this.#screen.querySelector("canvas")?.dispatchEvent(event);
      },
      press: (keysyms) => this.press(keysyms),
      paste: (text) => {
        if (text === "" || this.#desktopClipboardIsNewer) return;
        if (new Blob([text]).size > CLIPBOARD_BYTES) this.#emit({ type: "too_large" });
        else this.setClipboard(text);
      },
      leave: () => this.#emit({ type: "leave" }),
      ctrlUsed: () => this.#emit({ type: "ctrl_used" }),
    });
    this.#keyboard.field.addEventListener("blur", () => (this.#desktopClipboardIsNewer = false));

    const view = (this.#view = new View(host, () => {
      // Setting it again has noVNC fit its canvas at once.
      if (this.#rfb) this.#rfb.scaleViewport = true;
      this.#emit({ type: "zoom", percent: Math.round(view.scale * 100), fits: view.fits });
    }));
    this.#touches = new Touches(view, control ? (at, buttons) => this.#point(at, buttons) : undefined);
    this.#still.width = 0;
    view.surface.append(this.#still, this.#screen);
    view.scroller.addEventListener("wheel", (event) => this.#wheel(event), { capture: true, passive: false });
    this.#screen.addEventListener("pointerdown", (event) => {
      // A touch would raise the on-screen keyboard, which has its own button.
      if (event.pointerType === "touch") return;
      if (control) {
        this.focus();
        this.#emit({ type: "input" });
      } else {
        // A watcher drags the view. noVNC would capture the mouse.
        event.preventDefault();
        this.#screen.setPointerCapture(event.pointerId);
      }
    });
    this.#screen.addEventListener("pointermove", (event) => {
      if (!control && event.pointerType === "mouse" && event.buttons)
        view.pan(event.movementX, event.movementY);
    });
    if (control) host.append(this.#keyboard.field);
  }

  /** Shows the desktop until the connection ends, and says how it ended. */
  connect(url: string): Promise<CloseEvent> {
    const { socket, catchUp } = openSocket(url);
    let established = false;
    const paused = pauseWhileUnseen(socket, this.#host, () => established);
    const rfb = (this.#rfb = new RFB(this.#screen, socket));
    const canvas = this.#screen.querySelector("canvas");
    rfb.background = "transparent";
    rfb.focusOnClick = false;
    rfb.viewOnly = !this.#control;
    rfb.scaleViewport = true;
    acceptVideo(rfb, socket, () => hangUp());
    const resizes = new MutationObserver(() => {
      if (canvas?.width) this.#view.desktop = { width: canvas.width, height: canvas.height };
    });
    if (canvas) resizes.observe(canvas, { attributeFilter: ["width", "height"] });

    rfb.addEventListener("connect", () => {
      established = true;
      this.#socket = socket;
      this.#still.hidden = true;
      canvas?.setAttribute("role", "img");
      canvas?.setAttribute("aria-label", "The desktop's screen");
      this.#emit({ type: "live" });
    });
    rfb.addEventListener("clipboard", (event) =>
      this.#copied((event as CustomEvent<{ text: string }>).detail.text),
    );
    // A dead socket would not report its own closing for minutes.
    const close = () => socket.dispatchEvent(new CloseEvent("close"));
    const hangUp = (this.#hangUp = () => {
      rfb.disconnect();
      close();
    });
    // noVNC may also give up by itself, on a message that it cannot read. A real close event goes first.
    rfb.addEventListener("disconnect", () => setTimeout(close));
    watch(socket, {
      established: () => established,
      paused,
      stale: () => this.#emit({ type: "stale" }),
      recovered: () => this.#emit({ type: "live" }),
      dead: hangUp,
    });

    return new Promise((resolve) => {
      const ended = (event: CloseEvent) => {
        if (established && canvas && !this.#disposed) this.#showStill(canvas);
        resizes.disconnect();
        this.#rfb = this.#socket = this.#hangUp = undefined;
        resolve(event);
      };
      socket.addEventListener("close", ended, { once: true });
      catchUp();
    });
  }

  zoom(size: "fit" | "fill" | "actual"): void {
    this.#view.zoom(size === "actual" ? 1 : size);
  }

  zoomBy(factor: number): void {
    this.#view.zoomBy(factor);
  }

  setTrackpad(on: boolean): void {
    this.#touches.trackpad = on;
  }

  press(keysyms: Iterable<number>): void {
    const keys = [...keysyms];
    this.#emit({ type: "input" });
    for (const key of keys) this.#rfb?.sendKey(key, null, true);
    for (const key of keys.reverse()) this.#rfb?.sendKey(key, null, false);
  }

  pressKey(name: string): void {
    this.#keyboard.press(name);
  }

  setCtrl(on: boolean): void {
    this.#keyboard.ctrl = on;
  }

  setClipboard(text: string): void {
    this.#rfb?.clipboardPasteFrom(text);
  }

  mark(x: number, y: number): void {
    if (!this.#view.holds({ x, y })) return;
    const marker = Object.assign(document.createElement("span"), { className: "click-marker fading" });
    this.#view.place(marker, { x, y });
    setTimeout(() => marker.remove(), MARKER_MILLIS);
  }

  focus(): void {
    this.#keyboard.field.focus({ preventScroll: true });
  }

  focusUnlessTouch(): void {
    if (!matchMedia("(pointer: coarse)").matches) this.focus();
  }

  saveScreenshot(fileName: string): void {
    (this.#rfb ?? this.#still).toBlob((picture) => {
      if (!picture) return;
      const href = URL.createObjectURL(picture);
      Object.assign(document.createElement("a"), { href, download: fileName }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
    });
  }

  dispose(): void {
    this.#disposed = true;
    this.#hangUp?.();
    this.#view.dispose();
    this.#host.replaceChildren();
  }

  #point({ x, y }: Point, buttons: number): void {
    if (buttons !== 0) this.#emit({ type: "input" });
    if (this.#socket?.readyState === WebSocket.OPEN)
      this.#socket.send(Uint8Array.of(POINTER_EVENT, buttons, x >> 8, x & 255, y >> 8, y & 255));
  }

  /** A laptop reports a pinch as the wheel with Ctrl. */
  #wheel(event: WheelEvent): void {
    if (!event.ctrlKey && this.#control) {
      this.#emit({ type: "input" });
      return;
    }
    event.stopPropagation();
    if (!event.ctrlKey) return;
    event.preventDefault();
    this.#view.zoomBy(2 ** (-event.deltaY / ZOOM_WHEEL_PIXELS), { x: event.clientX, y: event.clientY });
  }

  #showStill(picture: HTMLCanvasElement): void {
    this.#still.width = picture.width;
    this.#still.height = picture.height;
    if (picture.width > 0) this.#still.getContext("2d")?.drawImage(picture, 0, 0);
    this.#still.hidden = false;
  }

  #copied(text: string): void {
    this.#emit({ type: "clipboard", text });
    // A sandbox may not replace the clipboard of someone who is not typing into it.
    if (document.activeElement !== this.#keyboard.field) return;
    this.#desktopClipboardIsNewer = true;
    // Where the browser refuses, the clipboard panel still has the text.
    if (isSecureContext) navigator.clipboard.writeText(text).catch(() => undefined);
  }

  #emit(event: ViewerEvent): void {
    if (!this.#disposed) this.#listener(JSON.stringify(event));
  }
}
