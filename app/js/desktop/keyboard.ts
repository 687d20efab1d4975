// noVNC listens for keys on a canvas, where browsers offer no dead keys, input methods, on-screen
// keyboard or paste. So a hidden text field takes the focus and passes on what it gets.

import { isLeaveKey } from "../events.ts";

export interface KeyboardTarget {
  /** Hands a key event to noVNC. */
  key(event: KeyboardEvent): void;
  /** Presses these keysyms in order, then releases them. */
  press(keysyms: number[]): void;
  paste(text: string): void;
  leave(): void;
  ctrlUsed(): void;
}

const BACKSPACE = 0xff08;
const RETURN = 0xff0d;
const CONTROL = 0xffe3;
const SHIFT = 0xffe1;
const INSERT = 0xff63;
/** Of the key bar, and of what Cmd may be pressed with. */
const NAMED_KEYS: Record<string, number> = {
  Escape: 0xff1b,
  Tab: 0xff09,
  Enter: RETURN,
  Backspace: BACKSPACE,
  Home: 0xff50,
  ArrowLeft: 0xff51,
  ArrowUp: 0xff52,
  ArrowRight: 0xff53,
  ArrowDown: 0xff54,
  PageUp: 0xff55,
  PageDown: 0xff56,
  End: 0xff57,
};
/** Cmd is Ctrl, but for these. In a terminal, Ctrl+C and Ctrl+V would not copy and paste. */
const COMMAND_KEYS: Record<string, number[]> = {
  c: [CONTROL, INSERT],
  v: [SHIFT, INSERT],
  ArrowLeft: [0xff50],
  ArrowRight: [0xff57],
  ArrowUp: [CONTROL, 0xff50],
  ArrowDown: [CONTROL, 0xff57],
};
/** What the field holds at rest, so that an on-screen Backspace has something to delete. */
const PADDING = " ";
/** The key code of a key that an input method has taken. */
const COMPOSING = 229;
/** Browsers send no paste event when the clipboard is empty. */
const PASTE_WAIT_MILLIS = 100;

export class Keyboard {
  readonly field = document.createElement("textarea");
  readonly #target: KeyboardTarget;
  readonly #held = new Map<string, KeyboardEvent>();
  /** A paste shortcut, held back until the desktop has the text. */
  #pasteKey: KeyboardEvent | undefined;
  /** The key bar's, which applies to the next key. */
  ctrl = false;

  constructor(target: KeyboardTarget) {
    this.#target = target;
    const { field } = this;
    field.ariaLabel = "Desktop keyboard";
    field.spellcheck = false;
    for (const aid of ["autocapitalize", "autocomplete", "autocorrect"]) field.setAttribute(aid, "off");
    // Phones zoom in on a field whose text is smaller than 16 pixels.
    field.style.cssText = "position:absolute;top:0;left:0;width:1px;height:1px;opacity:0;font-size:16px";
    this.#rest();

    field.addEventListener("keydown", (event) => this.#keyDown(event));
    field.addEventListener("keyup", (event) => {
      this.#finishPaste();
      this.#release(event);
    });
    field.addEventListener("input", (event) => {
      if (!event.isComposing || this.ctrl) this.#sendText();
    });
    field.addEventListener("compositionend", () => this.#sendText());
    field.addEventListener("paste", (event) => {
      event.preventDefault();
      target.paste(event.clipboardData?.getData("text/plain") ?? "");
      this.#finishPaste();
    });
    field.addEventListener("blur", () => this.#releaseAll());
  }

  /** Takes a character, or the name of a key. */
  press(key: string): void {
    const modifiers = this.ctrl ? [CONTROL] : [];
    this.#target.press([...modifiers, keysym(this.ctrl && key.length === 1 ? key.toLowerCase() : key)]);
    if (this.ctrl) this.#target.ctrlUsed();
    this.ctrl = false;
  }

  #keyDown(event: KeyboardEvent): void {
    event.stopPropagation();
    this.#finishPaste();
    // eslint-disable-next-line @typescript-eslint/no-deprecated -- the only sign before a composition starts
    if (event.isComposing || event.keyCode === COMPOSING || ["Dead", "Unidentified"].includes(event.key))
      return;
    if (isPasteKey(event)) {
      this.#pasteKey = event;
      setTimeout(() => this.#finishPaste(), PASTE_WAIT_MILLIS);
      return;
    }
    event.preventDefault();
    if (isLeaveKey(event)) this.#target.leave();
    else if (event.metaKey || event.key === "Meta") this.#command(event);
    else if (this.ctrl && isKnown(event.key)) this.press(event.key);
    else this.#hold(event);
  }

  /** A Mac reports no release of a key while Cmd is down, so each shortcut is pressed whole. */
  #command(event: KeyboardEvent): void {
    const key = shortcutKey(event);
    if (!isKnown(key)) return;
    this.#releaseAll();
    const keys = COMMAND_KEYS[key] ?? [CONTROL, keysym(key)];
    this.#target.press(event.shiftKey && !keys.includes(INSERT) ? [SHIFT, ...keys] : keys);
  }

  #finishPaste(): void {
    const event = this.#pasteKey;
    this.#pasteKey = undefined;
    if (event?.metaKey) this.#command(event);
    else if (event) this.#hold(event);
  }

  #hold(event: KeyboardEvent): void {
    this.#held.set(event.code, event);
    this.#target.key(copy("keydown", event));
  }

  #release(event: KeyboardEvent): void {
    this.#held.delete(event.code);
    this.#target.key(copy("keyup", event));
  }

  #releaseAll(): void {
    for (const event of this.#held.values()) this.#release(event);
  }

  #sendText(): void {
    const { value } = this.field;
    const padded = value.startsWith(PADDING);
    if (!padded) this.#target.press([BACKSPACE]);
    for (const character of padded ? value.slice(PADDING.length) : value) this.press(character);
    this.#rest();
  }

  #rest(): void {
    this.field.value = PADDING;
    this.field.setSelectionRange(PADDING.length, PADDING.length);
  }
}

function isPasteKey(event: KeyboardEvent): boolean {
  const command = (event.ctrlKey || event.metaKey) && !event.altKey;
  return (command && shortcutKey(event) === "v") || (event.shiftKey && event.key === "Insert");
}

const isKnown = (key: string) => key.length === 1 || key in NAMED_KEYS;

/** On a layout of another script, a shortcut goes by the Latin letter that shares its key. */
function shortcutKey({ key, code }: KeyboardEvent): string {
  if (key.length > 1) return key;
  const isLatin = /[\p{Script=Latin}\P{Letter}]/u.test(key);
  return (isLatin ? key : (/^Key(.)$/.exec(code)?.[1] ?? key)).toLowerCase();
}

/** X11 numbers Latin-1 characters as Unicode does, and all others from 0x1000000. */
function keysym(key: string): number {
  if (key === "\n") return RETURN;
  const point = key.codePointAt(0) ?? 0;
  return NAMED_KEYS[key] ?? (point <= 0xff ? point : 0x1000000 + point);
}

function copy(type: string, event: KeyboardEvent): KeyboardEvent {
  const { code, location, altKey, ctrlKey, metaKey, shiftKey } = event;
  const shortcut = shortcutKey(event);
  // Windows reports AltGr as Ctrl and Alt.
  const key =
    ctrlKey && !altKey && shortcut !== event.key.toLowerCase() && event.key.length === 1
      ? shortcut
      : event.key;
  return new KeyboardEvent(type, {
    ...{ key, code, location, altKey, ctrlKey, metaKey, shiftKey },
    modifierCapsLock: event.getModifierState("CapsLock"),
    modifierNumLock: event.getModifierState("NumLock"),
  });
}
