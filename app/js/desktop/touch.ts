// Fingers on the desktop. A pinch and a pan move only the view; the desktop gets taps, and drags that begin with a
// long press. As a trackpad, one finger moves the pointer instead, and two scroll.

import type { Point, View } from "./view.ts";

/** RFB's bits. */
const [LEFT, RIGHT, WHEEL_UP, WHEEL_DOWN, WHEEL_LEFT, WHEEL_RIGHT] = [1, 4, 8, 16, 32, 64];
/** A finger that moves less than this has stayed where it was. */
const SLOP_PIXELS = 10;
const PINCH_PIXELS = 32;
const SCROLL_PIXELS = 28;
/** A step of this length moves the pointer as far as the finger. Slower ones move it less, to hit small targets. */
const FAST_PIXELS = 24;
const LONG_PRESS_MILLIS = 500;
const DOUBLE_TAP_MILLIS = 350;

type Gesture = "tap" | "pan" | "press" | "drag" | "two" | "pinch" | "scroll" | "over";

const distance = (a: Point, b: Point) => Math.hypot(a.x - b.x, a.y - b.y);

export class Touches {
  readonly #view: View;
  /** Undefined for someone who may only watch. */
  readonly #send: ((at: Point, buttons: number) => void) | undefined;
  readonly #marker = Object.assign(document.createElement("span"), { className: "trackpad-pointer" });
  readonly #fingers = new Map<number, Point>();
  #gesture: Gesture = "over";
  /** Between the fingers, and how far apart they were, when that was last used. */
  #from = { x: 0, y: 0, spread: 0 };
  #pointer: Point = { x: 0, y: 0 };
  #isTrackpad = false;
  #lastTap = { x: 0, y: 0, time: -Infinity };
  #timer: number | undefined;

  constructor(view: View, send: ((at: Point, buttons: number) => void) | undefined) {
    this.#view = view;
    this.#send = send;
    const listen = (type: "touchstart" | "touchmove" | "touchend" | "touchcancel") =>
      view.scroller.addEventListener(type, (event) => this.#follow(event), { capture: true, passive: false });
    (["touchstart", "touchmove", "touchend", "touchcancel"] as const).forEach(listen);
  }

  set trackpad(on: boolean) {
    this.#isTrackpad = on;
    if (on) this.#point(this.#view.toDesktop(this.#view.middle()));
    else this.#marker.remove();
  }

  #follow(event: TouchEvent): void {
    // noVNC would send a pinch to the desktop as Ctrl and the wheel.
    event.stopPropagation();
    if (event.cancelable) event.preventDefault();
    const ends = event.type === "touchend" || event.type === "touchcancel";
    for (const { identifier, clientX, clientY } of event.changedTouches) {
      if (ends) this.#fingers.delete(identifier);
      else this.#fingers.set(identifier, { x: clientX, y: clientY });
    }
    if (event.type === "touchmove") this.#move();
    else if (ends) this.#end(event);
    else this.#begin();
  }

  #measure(): Point & { spread: number } {
    const [first = this.#from, second = first] = this.#fingers.values();
    return { x: (first.x + second.x) / 2, y: (first.y + second.y) / 2, spread: distance(first, second) };
  }

  #begin(): void {
    this.#stop();
    this.#from = this.#measure();
    this.#gesture = this.#fingers.size === 1 ? "tap" : "two";
    if (this.#gesture === "tap" && this.#send)
      this.#timer = window.setTimeout(() => (this.#gesture = "press"), LONG_PRESS_MILLIS);
  }

  #move(): void {
    const [from, now] = [this.#from, this.#measure()];
    const [x, y] = [now.x - from.x, now.y - from.y];
    if (!this.#recognize(distance(from, now), Math.abs(now.spread - from.spread))) return;
    if (this.#gesture === "scroll") {
      const [along, back, on] =
        Math.abs(y) >= Math.abs(x) ? [y, WHEEL_UP, WHEEL_DOWN] : [x, WHEEL_LEFT, WHEEL_RIGHT];
      if (Math.abs(along) < SCROLL_PIXELS) return;
      this.#click(along > 0 ? back : on);
    } else if (this.#gesture === "pinch") {
      this.#view.pan(x, y);
      if (from.spread > 0) this.#view.zoomBy(now.spread / from.spread, now);
    } else if (this.#isTrackpad || this.#gesture === "drag") {
      this.#point(this.#isTrackpad ? this.#movedBy(x, y) : this.#view.toDesktop(now));
      this.#send?.(this.#pointer, this.#gesture === "drag" ? LEFT : 0);
    } else this.#view.pan(x, y);
    this.#from = now;
  }

  /** Says whether the gesture is one that moves something. */
  #recognize(moved: number, pinched: number): boolean {
    if (this.#gesture === "two" && (pinched > PINCH_PIXELS || moved > 2 * SLOP_PIXELS))
      this.#gesture = this.#isTrackpad && pinched <= PINCH_PIXELS ? "scroll" : "pinch";
    else if (this.#gesture === "tap" && moved > SLOP_PIXELS) {
      clearTimeout(this.#timer);
      this.#gesture = "pan";
    } else if (this.#gesture === "press" && moved > SLOP_PIXELS) {
      this.#gesture = this.#aim(this.#from) ? "drag" : "pan";
      if (this.#gesture === "drag") this.#send?.(this.#pointer, LEFT);
    }
    return ["pan", "drag", "pinch", "scroll"].includes(this.#gesture);
  }

  #end({ type, timeStamp }: TouchEvent): void {
    const gesture = type === "touchend" ? this.#gesture : "over";
    this.#stop();
    if (gesture === "tap") {
      // No finger hits the same pixel twice, which a double click needs.
      const isSecond =
        timeStamp - this.#lastTap.time < DOUBLE_TAP_MILLIS &&
        distance(this.#lastTap, this.#from) < 2 * SLOP_PIXELS;
      this.#lastTap = { ...(isSecond ? this.#lastTap : this.#from), time: timeStamp };
      if (this.#aim(this.#lastTap)) this.#click(LEFT);
    } else if ((gesture === "press" || (gesture === "two" && this.#isTrackpad)) && this.#aim(this.#from))
      this.#click(RIGHT);
  }

  #stop(): void {
    clearTimeout(this.#timer);
    if (this.#gesture === "drag") this.#send?.(this.#pointer, 0);
    this.#gesture = "over";
  }

  /** Says whether there is a place on the desktop to act on. */
  #aim(finger: Point): boolean {
    const at = this.#isTrackpad ? this.#pointer : this.#view.toDesktop(finger);
    if (this.#view.holds(at)) this.#pointer = at;
    return this.#view.holds(at);
  }

  #movedBy(x: number, y: number): Point {
    const asTheFinger = 1 / this.#view.scale;
    const slowest = Math.min(1, asTheFinger);
    const gain = slowest + (asTheFinger - slowest) * Math.min(1, Math.hypot(x, y) / FAST_PIXELS) ** 2;
    return { x: this.#pointer.x + x * gain, y: this.#pointer.y + y * gain };
  }

  #point({ x, y }: Point): void {
    const { width, height } = this.#view.desktop;
    this.#pointer = { x: Math.max(0, Math.min(x, width - 1)), y: Math.max(0, Math.min(y, height - 1)) };
    if (!this.#isTrackpad) return;
    this.#view.place(this.#marker, this.#pointer);
    this.#view.bringIntoSight(this.#pointer);
  }

  #click(button: number): void {
    for (const buttons of [0, button, 0]) this.#send?.(this.#pointer, buttons);
  }
}
