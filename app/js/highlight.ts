// Colours the lines of app/src/changes/file.rs once they come near the window.

import { common, createLowlight } from "lowlight";

/** Longer blocks stay plain, since colouring one would hold up the page. */
const BLOCK_CHARS = 12_000;

const lowlight = createLowlight(common);
type Tree = ReturnType<typeof lowlight.highlight>["children"];

/** The text of a tree in order, with the class of the innermost token around each piece. */
function* pieces(nodes: Tree, token = ""): Generator<[string, string]> {
  for (const node of nodes) {
    if (node.type === "text") yield [node.value, token];
    if (node.type === "element")
      yield* pieces(node.children, String(node.properties.className).split(",")[0]);
  }
}

/** The lines are read together, as a string or a comment may span several. */
function colour(language: string, lines: Element[]): void {
  const text = lines.map((line) => line.textContent).join("\n");
  if (text.length > BLOCK_CHARS) return;
  const coloured: (Node | string)[][] = [[]];
  for (const [value, className] of pieces(lowlight.highlight(language, text).children)) {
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
  if (!lowlight.registered(language)) return;
  if (block.querySelector("del")) colour(language, [...block.querySelectorAll(":not(ins) > code")]);
  colour(language, [...block.querySelectorAll(":not(del) > code")]);
}

const nearWindow = new IntersectionObserver(
  (entries) => {
    for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
      nearWindow.unobserve(target);
      // One task each, so that input is handled in between.
      setTimeout(colourBlock, 0, target);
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
