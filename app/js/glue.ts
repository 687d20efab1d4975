// What the WASM imports. xterm.js, noVNC, CodeMirror and highlight.js load only on a page that needs them.

export const loadEditor = () => import("./editor.ts");
export const loadEmulator = () => import("./terminal/emulator.ts");
export const loadHighlighter = () => void import("./highlight.ts").catch(() => undefined);
export const loadReplay = () => import("./replay/screens.ts");
export const loadViewer = () => import("./desktop/viewer.ts");

export { draftNames, readDraft, writeDraft } from "./drafts.ts";
export { askToNotify, notify, notifyPermission } from "./notifications.ts";
export { droppedFiles, pickedFiles, Transfer } from "./uploads.ts";
export { isPointerMoving } from "./pointer.ts";
export { recall, remember } from "./memory.ts";
export { runInSlices } from "./slices.ts";
export { isUpgraded, reloadIfUpgraded } from "./upgrade.ts";
