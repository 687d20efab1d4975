// xterm.js, as app/src/terminal/emulator.rs sees it.

import { FitAddon, type ITerminalDimensions } from "@xterm/addon-fit";
import { SearchAddon } from "@xterm/addon-search";
import { WebLinksAddon } from "@xterm/addon-web-links";
import type { Terminal } from "@xterm/xterm";
import { isLeaveKey, type Listener } from "../events.ts";
import { createTerminal } from "./create.ts";
import { searchColours } from "./theme.ts";

type EmulatorEvent =
  | { type: "drawn"; bytes: number }
  | { type: "wants_size"; cols: number; rows: number }
  | { type: "found"; position: number; count: number }
  | { type: "find" | "leave" | "ctrl_used" };

const MAX_COLS = 1000;
const MAX_ROWS = 500;
const ARROWS: Record<string, string> = { ArrowUp: "A", ArrowDown: "B", ArrowRight: "C", ArrowLeft: "D" };
const KEYS: Record<string, string> = { Escape: "\x1b", Tab: "\t", PageUp: "\x1b[5~", PageDown: "\x1b[6~" };

export const open = (...args: ConstructorParameters<typeof Emulator>) => new Emulator(...args);

/**
 * The sandbox owns the terminal's size, since several viewers share it. This one asks for its own
 * size when it attaches, is resized or is used, and otherwise scrolls a screen that is too large.
 */
class Emulator {
  readonly #terminal: Terminal;
  readonly #fit = new FitAddon();
  readonly #search = new SearchAddon();
  readonly #resizes = new ResizeObserver(() => this.#claimSize());
  readonly #listener: Listener;
  /** Output of an earlier connection must not be acknowledged on this one. */
  #connection = 0;
  #drawnBytes = 0;
  /** The size that filled the host when it was last measured. */
  #fitting: ITerminalDimensions | undefined;
  /** Whether this connection has told its size yet. */
  #sized = false;
  #settingModes = false;
  /** The key bar's, which applies to the next key. */
  #ctrl = false;
  #disposed = false;

  constructor(host: HTMLElement, control: boolean, onInput: (bytes: Uint8Array) => void, listener: Listener) {
    this.#listener = listener;
    const terminal = (this.#terminal = createTerminal({
      // A blinking cursor keeps the browser drawing, and each echo then waits for up to two frames.
      cursorBlink: false,
      disableStdin: !control,
      macOptionClickForcesSelection: true,
      scrollback: 10_000,
    }));
    for (const addon of [this.#fit, this.#search, new WebLinksAddon()]) terminal.loadAddon(addon);
    terminal.attachCustomKeyEventHandler((event) => !this.#takeShortcut(event));

    // Turning focus reports on makes xterm.js send one, and redrawing a screen must send nothing.
    terminal.parser.registerCsiHandler({ prefix: "?", final: "h" }, () => {
      this.#settingModes = true;
      queueMicrotask(() => (this.#settingModes = false));
      return false;
    });
    const encoder = new TextEncoder();
    terminal.onData((text) => {
      if (!this.#settingModes) onInput(encoder.encode(this.#withCtrl(text)));
    });
    terminal.onBinary((text) => onInput(Uint8Array.from(text, (byte) => byte.charCodeAt(0))));
    // Measuring again would make the browser lay the page out before the echo.
    terminal.onKey(() => this.#claimSize(this.#fitting));
    this.#search.onDidChangeResults(({ resultIndex, resultCount }) =>
      this.#emit({ type: "found", position: resultIndex + 1, count: resultCount }),
    );

    terminal.open(host);
    terminal.textarea?.addEventListener("focus", () => this.#claimSize());
    this.#resizes.observe(host);
  }

  /** Starts afresh for a new connection. */
  attach(): void {
    this.#connection += 1;
    this.#drawnBytes = 0;
    this.#sized = false;
  }

  write(bytes: Uint8Array): void {
    const connection = this.#connection;
    this.#terminal.write(bytes, () => {
      if (connection !== this.#connection) return;
      // xterm.js parses many writes in one go; one acknowledgement covers them all.
      if (this.#drawnBytes === 0) queueMicrotask(() => this.#acknowledge());
      this.#drawnBytes += bytes.length;
    });
  }

  /** Takes effect after the output that was written before it. */
  resize(cols: number, rows: number, clear: boolean): void {
    const connection = this.#connection;
    this.#terminal.write("", () => {
      if (connection !== this.#connection || this.#disposed) return;
      if (clear) this.#terminal.reset();
      this.#terminal.resize(cols, rows);
      if (!this.#sized) this.#claimSize();
      this.#sized = true;
    });
  }

  find(text: string, backwards: boolean): void {
    const options = { decorations: searchColours };
    if (text === "") this.#search.clearDecorations();
    else if (backwards) this.#search.findPrevious(text, options);
    else this.#search.findNext(text, options);
  }

  focus(): void {
    this.#terminal.focus();
  }

  pressKey(name: string): void {
    const [arrow, ctrl] = [ARROWS[name], this.#takeCtrl()];
    const prefix = ctrl ? "[1;5" : this.#terminal.modes.applicationCursorKeysMode ? "O" : "[";
    this.#terminal.input(arrow ? `\x1b${prefix}${arrow}` : (KEYS[name] ?? ""));
  }

  setCtrl(on: boolean): void {
    this.#ctrl = on;
  }

  announceOutput(): void {
    this.#terminal.options.screenReaderMode = true;
  }

  dispose(): void {
    this.#disposed = true;
    this.#resizes.disconnect();
    this.#terminal.dispose();
  }

  #takeCtrl(): boolean {
    const ctrl = this.#ctrl;
    this.#ctrl = false;
    if (ctrl) this.#emit({ type: "ctrl_used" });
    return ctrl;
  }

  /** Leaves alone what the terminal reports by itself, such as its focus. */
  #withCtrl(text: string): string {
    if (text.startsWith("\x1b") || !this.#takeCtrl()) return text;
    return text.replace(/^[ @-~]/, (first) => String.fromCharCode(first.charCodeAt(0) & 0x1f));
  }

  #measure(): ITerminalDimensions | undefined {
    this.#fitting = this.#terminal.element?.offsetParent ? this.#fit.proposeDimensions() : undefined;
    return this.#fitting;
  }

  /** Asks for the size that fills the host. */
  #claimSize(wanted = this.#measure()): void {
    if (!wanted) return;
    const cols = Math.min(wanted.cols, MAX_COLS);
    const rows = Math.min(wanted.rows, MAX_ROWS);
    if (cols > 0 && rows > 0 && (cols !== this.#terminal.cols || rows !== this.#terminal.rows)) {
      this.#emit({ type: "wants_size", cols, rows });
    }
  }

  #acknowledge(): void {
    if (this.#drawnBytes > 0) this.#emit({ type: "drawn", bytes: this.#drawnBytes });
    this.#drawnBytes = 0;
  }

  /** Returns whether the key is the console's or the browser's, rather than the shell's. */
  #takeShortcut(event: KeyboardEvent): boolean {
    const letter = event.metaKey || (event.ctrlKey && event.shiftKey) ? event.key.toLowerCase() : "";
    // The browser pastes by itself, which needs no permission.
    if (letter === "v") return true;

    let action;
    if (isLeaveKey(event)) action = () => this.#emit({ type: "leave" });
    else if (letter === "f") action = () => this.#emit({ type: "find" });
    // eslint-disable-next-line @typescript-eslint/no-deprecated -- its successor needs HTTPS
    else if (letter === "c") action = () => document.execCommand("copy");
    else return false;

    event.preventDefault();
    event.stopPropagation();
    if (event.type === "keydown") action();
    return true;
  }

  #emit(event: EmulatorEvent): void {
    if (!this.#disposed) this.#listener(JSON.stringify(event));
  }
}
