// How large the desktop is drawn, and which part of it is in sight. It never changes the desktop itself.

export interface Point {
  x: number;
  y: number;
}

const MAX_SCALE = 4;
/** How near the pointer may come to the edge of what is in sight. */
const MARGIN_PIXELS = 32;

export class View {
  readonly scroller = document.createElement("div");
  /** Has the size at which the desktop is drawn. */
  readonly surface = document.createElement("div");
  readonly #changed: () => void;
  readonly #resizes = new ResizeObserver(() => this.#layOut());
  #desktop = { width: 0, height: 0 };
  #wanted: "fit" | "fill" | number = "fit";
  #scale = 1;

  constructor(host: HTMLElement, changed: () => void) {
    this.#changed = changed;
    this.scroller.className = "desktop-view";
    this.scroller.append(this.surface);
    host.append(this.scroller);
    this.#resizes.observe(host);
  }

  get scale(): number {
    return this.#scale;
  }

  get fits(): boolean {
    return this.#wanted === "fit";
  }

  get desktop(): { width: number; height: number } {
    return this.#desktop;
  }

  set desktop(size: { width: number; height: number }) {
    this.#desktop = size;
    this.#layOut();
  }

  /** `around` stays where it is in the window. By default it is the middle of what is in sight. */
  zoom(wanted: "fit" | "fill" | number, around?: Point): void {
    this.#wanted = wanted;
    this.#layOut(around);
  }

  /** Zooming out ends at the size that fits. */
  zoomBy(factor: number, around?: Point): void {
    const scale = this.#scale * factor;
    this.zoom(scale <= this.#scaleTo(Math.min) ? "fit" : Math.min(scale, MAX_SCALE), around);
  }

  pan(x: number, y: number): void {
    this.scroller.scrollBy(-x, -y);
  }

  /** From a place in the window. It can be outside the desktop. */
  toDesktop({ x, y }: Point): Point {
    const { left, top } = this.surface.getBoundingClientRect();
    return { x: (x - left) / this.#scale, y: (y - top) / this.#scale };
  }

  holds({ x, y }: Point): boolean {
    return x >= 0 && y >= 0 && x < this.#desktop.width && y < this.#desktop.height;
  }

  /** Puts something that is drawn over the desktop at a position on it. */
  place(element: HTMLElement, { x, y }: Point): void {
    element.style.left = `${(100 * x) / this.#desktop.width}%`;
    element.style.top = `${(100 * y) / this.#desktop.height}%`;
    if (!element.isConnected) this.surface.append(element);
  }

  bringIntoSight({ x, y }: Point): void {
    const { scrollLeft, scrollTop, clientWidth, clientHeight } = this.scroller;
    const nearest = (scrolled: number, at: number, length: number) =>
      Math.min(
        Math.max(scrolled, at * this.#scale + MARGIN_PIXELS - length),
        at * this.#scale - MARGIN_PIXELS,
      );
    this.scroller.scrollTo(nearest(scrollLeft, x, clientWidth), nearest(scrollTop, y, clientHeight));
  }

  middle(): Point {
    const { left, top, width, height } = this.scroller.getBoundingClientRect();
    return { x: left + width / 2, y: top + height / 2 };
  }

  dispose(): void {
    this.#resizes.disconnect();
  }

  #scaleTo(choose: (across: number, down: number) => number): number {
    const { width, height } = this.scroller.getBoundingClientRect();
    return choose(width / this.#desktop.width, height / this.#desktop.height);
  }

  #layOut(around = this.middle()): void {
    const [{ width, height }, wanted] = [this.#desktop, this.#wanted];
    if (width === 0 || this.scroller.offsetWidth === 0) return;
    const kept = this.surface.style.width ? this.toDesktop(around) : { x: width / 2, y: height / 2 };
    const scale = typeof wanted === "number" ? wanted : this.#scaleTo(wanted === "fit" ? Math.min : Math.max);
    // Whole pixels, so that the picture is filtered once.
    this.#scale = Math.floor(width * scale) / width;
    this.surface.style.width = `${Math.floor(width * scale)}px`;
    this.surface.style.height = `${height * this.#scale}px`;
    const devicePixels = this.#scale * devicePixelRatio;
    this.surface.style.imageRendering = Number.isInteger(devicePixels) ? "pixelated" : "";
    this.scroller.toggleAttribute("data-zoomed", !this.fits);
    this.scroller.tabIndex = this.fits ? -1 : 0;
    const now = this.toDesktop(around);
    this.pan((now.x - kept.x) * this.#scale, (now.y - kept.y) * this.#scale);
    this.#changed();
  }
}
