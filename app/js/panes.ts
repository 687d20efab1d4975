// The splitters of app/src/ui/panes.rs. Each sets a CSS variable: the size of the pane after it, over
// that of the pane before it.

import { recall, remember } from "./memory.ts";

const PANES = ["side", "lower", "preview", "details", "feed", "step"];
const LEAST_SHARE = 0.15;
const KEY_STEP = 0.05;
const STEPS: Partial<Record<string, number>> = {
  ArrowLeft: -KEY_STEP,
  ArrowUp: -KEY_STEP,
  ArrowRight: KEY_STEP,
  ArrowDown: KEY_STEP,
  Home: -1,
  End: 1,
};

function apply(pane: string): void {
  const ratio = Number(recall(`pane-${pane}`));
  document.documentElement.style.setProperty(`--pane-${pane}`, ratio > 0 ? String(ratio) : "");
}

/** Where the two panes start and end along their axis, and how much of that the first has. */
function measure(splitter: HTMLElement) {
  const whole = splitter.parentElement ?? splitter;
  const isRow = getComputedStyle(whole).flexDirection === "row";
  const [outer, own] = [whole.getBoundingClientRect(), splitter.getBoundingClientRect()];
  const [start, length] = isRow ? [outer.left, outer.width] : [outer.top, outer.height];
  const shareAt = (x: number, y: number) => ((isRow ? x : y) - start) / length;
  return { isRow, shareAt, share: shareAt(own.left + own.width / 2, own.top + own.height / 2) };
}

function describe(splitter: HTMLElement): void {
  const { isRow, share } = measure(splitter);
  splitter.ariaOrientation = isRow ? "vertical" : "horizontal";
  splitter.ariaValueNow = String(Math.round(share * 100));
}

/** With no share, it goes back to where it began. */
function move(splitter: HTMLElement, share?: number): void {
  const pane = splitter.dataset.splits ?? "";
  const bounded = Math.min(Math.max(share ?? 0, LEAST_SHARE), 1 - LEAST_SHARE);
  remember(`pane-${pane}`, share === undefined ? "" : ((1 - bounded) / bounded).toFixed(3));
  apply(pane);
  describe(splitter);
}

function on<Type extends keyof DocumentEventMap>(
  type: Type,
  handle: (splitter: HTMLElement, event: DocumentEventMap[Type]) => void,
): void {
  document.addEventListener(type, (event) => {
    if (event.target instanceof HTMLElement && event.target.dataset.splits) handle(event.target, event);
  });
}

export function supportSplitters(): void {
  PANES.forEach(apply);
  on("focusin", describe);
  on("dblclick", (splitter) => move(splitter));
  on("pointerdown", (splitter, event) => splitter.setPointerCapture(event.pointerId));
  on("pointermove", (splitter, { pointerId, clientX, clientY }) => {
    if (splitter.hasPointerCapture(pointerId)) move(splitter, measure(splitter).shareAt(clientX, clientY));
  });
  on("keydown", (splitter, event) => {
    const step = STEPS[event.key];
    if (step === undefined && event.key !== "Enter") return;
    event.preventDefault();
    move(splitter, step && measure(splitter).share + step);
  });
}
