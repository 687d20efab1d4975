// Finds the tokens of a block of code. A grammar's first use can take longer than the page may stand still.

import { common, createLowlight } from "lowlight";

export interface Job {
  id: number;
  language: string;
  text: string;
}

/** The text in order, each piece with the class of the innermost token around it. None for an unknown language. */
export interface Tokens {
  id: number;
  pieces: [string, string][];
}

const lowlight = createLowlight(common);
type Tree = ReturnType<typeof lowlight.highlight>["children"];

function* piecesOf(nodes: Tree, token = ""): Generator<[string, string]> {
  for (const node of nodes) {
    if (node.type === "text") yield [node.value, token];
    if (node.type === "element")
      yield* piecesOf(node.children, String(node.properties.className).split(",")[0]);
  }
}

onmessage = ({ data: { id, language, text } }: MessageEvent<Job>) => {
  const tree = lowlight.registered(language) ? lowlight.highlight(language, text).children : [];
  postMessage({ id, pieces: [...piecesOf(tree)] } satisfies Tokens);
};
