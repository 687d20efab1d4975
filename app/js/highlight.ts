// Colours the lines of app/src/changes/file.rs once they come near the window.

import { common, createLowlight } from "lowlight";

/** Longer hunks stay plain, since colouring one blocks the page. */
const HUNK_CHARS = 60_000;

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
  if (text.length > HUNK_CHARS) return;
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

const nearWindow = new IntersectionObserver(
  (entries) => {
    for (const { target: hunk, isIntersecting } of entries) {
      if (!isIntersecting) continue;
      nearWindow.unobserve(hunk);
      const language = hunk.parentElement?.dataset.name?.split(".").at(-1) ?? "";
      if (!lowlight.registered(language)) continue;
      if (hunk.querySelector("del")) colour(language, [...hunk.querySelectorAll(":not(ins) > code")]);
      colour(language, [...hunk.querySelectorAll(":not(del) > code")]);
    }
  },
  { rootMargin: "400px" },
);

customElements.define(
  "pols-diff",
  class extends HTMLElement {
    connectedCallback(): void {
      for (const hunk of this.children) nearWindow.observe(hunk);
    }

    disconnectedCallback(): void {
      for (const hunk of this.children) nearWindow.unobserve(hunk);
    }
  },
);
