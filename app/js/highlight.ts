// Colours the lines of app/src/changes/file.rs once they come near the window.

import type { Job, Tokens } from "./highlight-worker.ts";

/** Longer blocks stay plain, since colouring one would hold up the page. */
const BLOCK_CHARS = 12_000;

const worker = new Worker(new URL("./highlight-worker.js", import.meta.url), { type: "module" });
/** The lines of each job that the worker has not answered. */
const waiting = new Map<number, Element[]>();
let lastId = 0;

worker.onmessage = ({ data: { id, pieces } }: MessageEvent<Tokens>) => {
  if (pieces.length > 0) paint(waiting.get(id) ?? [], pieces);
  waiting.delete(id);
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
  const language = block.parentElement?.dataset.name?.split(".").at(-1) ?? "";
  if (block.querySelector("del")) colour(language, [...block.querySelectorAll(":not(ins) > code")]);
  colour(language, [...block.querySelectorAll(":not(del) > code")]);
}

const nearWindow = new IntersectionObserver(
  (entries) => {
    for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
      nearWindow.unobserve(target);
      colourBlock(target);
    }
  },
  { rootMargin: "400px" },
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
