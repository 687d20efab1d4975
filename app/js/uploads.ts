// The browser's side of uploads, as app/src/files/transfer.rs sees it.

/** A file, or without `file` an empty folder. `path` is relative to where it goes. */
interface Source {
  path: string;
  file?: File;
}

export function pickedFiles(input: HTMLInputElement): Source[] {
  const sources = [...(input.files ?? [])].map((file) => ({
    path: file.webkitRelativePath || file.name,
    file,
  }));
  // Otherwise picking the same file again would be no change.
  input.value = "";
  return sources;
}

/** Call it during the event, after which the browser forgets the items. */
export async function droppedFiles(event: DragEvent): Promise<Source[]> {
  const found = [...(event.dataTransfer?.items ?? [])].map(async (item) => {
    const [entry, file] = [item.webkitGetAsEntry(), item.getAsFile()];
    if (entry) return walk(entry);
    return file ? [{ path: file.name, file }] : [];
  });
  return (await Promise.all(found)).flat();
}

async function walk(entry: FileSystemEntry): Promise<Source[]> {
  const path = entry.fullPath.slice(1);
  if (entry.isFile) {
    const file = await new Promise<File>((...settle) => (entry as FileSystemFileEntry).file(...settle));
    return [{ path, file }];
  }
  const reader = (entry as FileSystemDirectoryEntry).createReader();
  const inside: Source[][] = [];
  for (;;) {
    const batch = await new Promise<FileSystemEntry[]>((...settle) => reader.readEntries(...settle));
    if (batch.length === 0) return inside.length > 0 ? inside.flat() : [{ path }];
    for (const child of batch) inside.push(await walk(child));
  }
}

/** One upload. `fetch` cannot tell how much it has sent. */
export class Transfer {
  readonly #request = new XMLHttpRequest();

  /** Resolves to null once the file is written, else to the refusal's body, which may be empty. */
  send(url: string, file: File, onProgress: (sentBytes: number) => void): Promise<string | null> {
    const request = this.#request;
    request.open("PUT", url);
    request.upload.addEventListener("progress", ({ loaded }) => onProgress(loaded));
    request.send(file);
    return new Promise((resolve) => {
      request.addEventListener("loadend", () =>
        resolve(request.status === 204 ? null : request.responseText),
      );
    });
  }

  abort(): void {
    this.#request.abort();
  }
}
