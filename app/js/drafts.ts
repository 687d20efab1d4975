// Unsaved edits to files. They last as long as the browser's tab, or as the page where storage is refused or full.

const PREFIX = "pols-draft ";
const unstored = new Map<string, string>();

function storage(): Storage | undefined {
  try {
    return sessionStorage;
  } catch {
    return undefined;
  }
}

export function draftNames(): string[] {
  const stored = Object.keys(storage() ?? {}).filter((key) => key.startsWith(PREFIX));
  return [...unstored.keys(), ...stored.map((key) => key.slice(PREFIX.length))].sort();
}

export function readDraft(name: string): string | undefined {
  return unstored.get(name) ?? storage()?.getItem(PREFIX + name) ?? undefined;
}

/** Without `content`, it removes the draft. */
export function writeDraft(name: string, content?: string): void {
  unstored.delete(name);
  storage()?.removeItem(PREFIX + name);
  if (content === undefined) return;
  try {
    sessionStorage.setItem(PREFIX + name, content);
  } catch {
    unstored.set(name, content);
  }
}

// A page cannot tell a reload from the closing of its tab.
addEventListener("beforeunload", (event) => {
  if (draftNames().length > 0) event.preventDefault();
});
