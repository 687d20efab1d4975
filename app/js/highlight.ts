// Colours the lines of app/src/changes/file.rs once they come near the window.

import type { Job, Tokens } from "./highlight-worker.ts";

/** Longer blocks stay plain, since colouring one would hold up the page. */
const BLOCK_CHARS = 12_000;
/** A block that is scrolled past sooner stays plain, since colouring lays it out a second time. */
const STAY_MS = 250;

const worker = new Worker(new URL("./highlight-worker.js", import.meta.url), { type: "module" });
/** The lines of each job that the worker has not answered. */
const waiting = new Map<number, Element[]>();
let lastId = 0;
let painted = Promise.resolve();
let scrolledAt = -Infinity;

addEventListener("scroll", ({ timeStamp }) => (scrolledAt = timeStamp), { capture: true, passive: true });

worker.onmessage = ({ data: { id, pieces } }: MessageEvent<Tokens>) => {
  const lines = waiting.get(id) ?? [];
  waiting.delete(id);
  if (pieces.length === 0) return;
  // One block for each frame.
  painted = painted.then(() => new Promise(requestAnimationFrame)).then(() => paint(lines, pieces));
};

/** The lines are read together, as a string or a comment may span several. */
function colour(language: string, lines: Element[]): void {
  const text = lines.map((line) => line.textContent).join("\n");
  if (text.length > BLOCK_CHARS) return;
  waiting.set(++lastId, lines);
  worker.postMessage({ id: lastId, language, text } satisfies Job);
}

function paint(lines: Element[], pieces: Tokens["pieces"]): void {
  const coloured: (Node | string)[][] = [[]];
  for (const [value, className] of pieces) {
    value.split("\n").forEach((textContent, index) => {
      if (index > 0) coloured.push([]);
      coloured
        .at(-1)
        ?.push(
          className ? Object.assign(document.createElement("span"), { className, textContent }) : textContent,
        );
    });
  }
  lines.forEach((line, index) => line.replaceChildren(...(coloured[index] ?? [])));
}

function colourBlock(block: Element): void {
  nearWindow.unobserve(block);
  const language = block.parentElement?.dataset.name?.split(".").at(-1) ?? "";
  if (block.querySelector("del")) colour(language, [...block.querySelectorAll(":not(ins) > code")]);
  colour(language, [...block.querySelectorAll(":not(del) > code")]);
}

const timers = new WeakMap<Element, ReturnType<typeof setTimeout>>();
const nearWindow = new IntersectionObserver(
  (entries) => {
    const delay = performance.now() - scrolledAt < STAY_MS ? STAY_MS : 0;
    for (const { target, isIntersecting } of entries) {
      clearTimeout(timers.get(target));
      if (isIntersecting) timers.set(target, setTimeout(colourBlock, delay, target));
    }
  },
  { rootMargin: "600px" },
);

customElements.define(
  "pols-diff",
  class extends HTMLElement {
    connectedCallback(): void {
      for (const block of this.children) nearWindow.observe(block);
    }

    disconnectedCallback(): void {
      for (const block of this.children) nearWindow.unobserve(block);
    }
  },
);
