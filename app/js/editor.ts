// CodeMirror, as app/src/files/code_mirror.rs sees it. A language's code is loaded when a file needs it.

import { defaultKeymap, history, historyKeymap, indentWithTab } from "@codemirror/commands";
import {
  bracketMatching,
  HighlightStyle,
  indentOnInput,
  indentUnit,
  LanguageDescription,
  syntaxHighlighting,
} from "@codemirror/language";
import { languages } from "@codemirror/language-data";
import { highlightSelectionMatches, search, searchKeymap } from "@codemirror/search";
import { Compartment, EditorState, Transaction } from "@codemirror/state";
import {
  drawSelection,
  EditorView,
  highlightActiveLine,
  highlightSpecialChars,
  keymap,
  lineNumbers,
} from "@codemirror/view";
import { tags } from "@lezer/highlight";

const colours = HighlightStyle.define([
  { tag: [tags.comment, tags.meta], color: "var(--color-muted)" },
  { tag: [tags.keyword, tags.tagName, tags.typeName, tags.heading], color: "var(--color-code-keyword)" },
  { tag: [tags.string, tags.regexp, tags.link], color: "var(--color-code-string)" },
  { tag: [tags.number, tags.bool, tags.null, tags.atom], color: "var(--color-code-value)" },
  {
    tag: [tags.function(tags.variableName), tags.propertyName, tags.attributeName, tags.className],
    color: "var(--color-code-name)",
  },
]);

const theme = EditorView.theme({
  "&": { height: "100%", fontSize: "0.75rem" },
  "&.cm-focused": { outline: "none" },
  ".cm-scroller": { fontFamily: "var(--font-mono)", lineHeight: "1.25rem", fontVariantLigatures: "none" },
  ".cm-gutters": {
    background: "var(--color-subtle)",
    color: "var(--color-muted)",
    borderColor: "var(--color-line)",
  },
  ".cm-lineNumbers .cm-gutterElement": { minWidth: "3rem", paddingRight: "0.5rem" },
  ".cm-activeLine": { background: "none" },
  "&.cm-focused .cm-activeLine": { background: "var(--color-hover)" },
  ".cm-cursor": { borderColor: "var(--color-ink)" },
  ".cm-selectionBackground": {
    background: "color-mix(in srgb, var(--color-accent) 25%, transparent) !important",
  },
  ".cm-panels": { background: "var(--color-subtle)", color: "inherit", borderColor: "var(--color-line)" },
  ".cm-button, .cm-textfield": {
    background: "var(--color-surface)",
    border: "1px solid var(--color-line-strong)",
    fontSize: "100%",
  },
});

export function open(host: HTMLElement, name: string, text: string, onEdit: (text: string) => void) {
  const [language, access] = [new Compartment(), new Compartment()];
  const view = new EditorView({
    parent: host,
    doc: text,
    extensions: [
      lineNumbers(),
      highlightSpecialChars(),
      highlightActiveLine(),
      highlightSelectionMatches(),
      drawSelection(),
      history(),
      indentOnInput(),
      indentUnit.of(/^(\t| {2,8})\S/m.exec(text)?.[1] ?? "  "),
      bracketMatching(),
      search({ top: true }),
      syntaxHighlighting(colours),
      theme,
      keymap.of([...defaultKeymap, ...historyKeymap, ...searchKeymap, indentWithTab]),
      language.of([]),
      access.of([]),
      EditorView.contentAttributes.of({
        "aria-label": "File content",
        "aria-description": "Tab indents. To leave, press Escape and then Tab.",
        tabindex: "0",
      }),
      EditorView.updateListener.of(({ transactions, state }) => {
        const isEdit = (change: Transaction) => change.docChanged && !change.annotation(Transaction.remote);
        if (transactions.some(isEdit)) onEdit(state.doc.toString());
      }),
    ],
  });
  LanguageDescription.matchFilename(languages, name)
    ?.load()
    .then((support) => view.dispatch({ effects: language.reconfigure(support) }))
    .catch(() => undefined);
  return {
    setText(insert: string): void {
      if (insert === view.state.doc.toString()) return;
      const annotations = [Transaction.remote.of(true), Transaction.addToHistory.of(false)];
      view.dispatch({ changes: { from: 0, to: view.state.doc.length, insert }, annotations });
    },
    setReadOnly: (is: boolean): void =>
      view.dispatch({ effects: access.reconfigure(EditorState.readOnly.of(is)) }),
    goToLine(number: number): void {
      const { from, to } = view.state.doc.line(Math.min(Math.max(number, 1), view.state.doc.lines));
      view.dispatch({
        selection: { anchor: from, head: to },
        effects: EditorView.scrollIntoView(from, { y: "center" }),
      });
    },
    dispose: (): void => view.destroy(),
  };
}
