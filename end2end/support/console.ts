// How a person finds their way around the console.

import { expect, type Locator, type Page } from "@playwright/test";
import { ACCOUNT, type Server } from "./server.ts";

export const button = (within: Page | Locator, name: string) =>
  within.getByRole("button", { name, exact: true });
export const textbox = (within: Page | Locator, name: string) =>
  within.getByRole("textbox", { name, exact: true });
export const status = (within: Page | Locator, name: string) =>
  within.getByRole("status", { name, exact: true });
export const link = (within: Page | Locator, name: string) => within.getByRole("link", { name, exact: true });
export const heading = (page: Page, name: string) => page.getByRole("heading", { name, exact: true });
export const region = (page: Page, name: string) => page.getByRole("region", { name, exact: true });

/** The button that shows or hides a pane of Live. */
export const pane = (page: Page, name: string) => button(page.getByRole("group", { name: "Panes" }), name);
/** In the open folder, as opposed to the tree. */
export const entry = (page: Page, name: string) => link(page.getByRole("table", { name: "Files" }), name);
/** A row of History. */
export const step = (page: Page, text: string | RegExp) =>
  page.getByRole("list", { name: "Steps" }).getByRole("link").filter({ hasText: text });

export async function expectInEditor(page: Page, text: string): Promise<void> {
  const lines = textbox(page, "File content").locator(".cm-line");
  await expect.poll(async () => (await lines.allTextContents()).join("\n")).toBe(text);
}

export async function hydrated(page: Page): Promise<void> {
  await expect(page.locator("html[data-hydrated]")).toBeAttached();
}

export async function visit(page: Page, url: string): Promise<void> {
  await page.goto(url);
  await hydrated(page);
}

export async function logIn(page: Page, server: Server): Promise<void> {
  await page.goto(`${server.url}/login`);
  await page.getByLabel("Email").fill(ACCOUNT.email);
  await page.getByLabel("Password").fill(ACCOUNT.password);
  await button(page, "Log in").click();
  await expect(page).toHaveURL(`${server.url}/sandboxes`);
}

export class TerminalPane {
  readonly connection: Locator;
  readonly input: Locator;
  /** xterm.js hides its rows from assistive technology, so they have no role. */
  readonly screen: Locator;

  constructor(readonly page: Page) {
    this.connection = status(page, "Terminal connection");
    this.input = textbox(page, "Terminal input");
    this.screen = region(page, "Terminal").locator(".xterm-rows");
  }

  static async open(page: Page, url: string): Promise<TerminalPane> {
    await page.goto(url);
    const terminal = new TerminalPane(page);
    await expect(terminal.connection).toHaveText("Live");
    await expect(terminal.screen).toContainText(/\S/);
    return terminal;
  }

  async run(command: string): Promise<void> {
    await this.input.focus();
    await this.page.keyboard.insertText(command);
    await this.page.keyboard.press("Enter");
  }

  /** Runs `command` on a raw terminal, and returns once it is safe to send it keys. */
  async runRaw(command: string): Promise<void> {
    await this.run(`clear; stty raw -echo; echo ready-$((6*7)); ${command}; stty sane`);
    await expect(this.screen).toContainText("ready-42");
  }
}

export class DesktopPane {
  readonly connection: Locator;
  readonly screen: Locator;

  constructor(readonly page: Page) {
    this.connection = status(page, "Desktop connection");
    this.screen = page.getByRole("img", { name: "The desktop's screen" });
  }

  static async open(page: Page, url: string): Promise<DesktopPane> {
    await page.goto(url);
    const desktop = new DesktopPane(page);
    await expect(desktop.connection).toHaveText("Live");
    return desktop;
  }
}

/** The red, green and blue of a pixel well inside a canvas or a picture, clear of the pointer. */
export function colourOf(canvas: Locator): Promise<number[]> {
  return canvas.evaluate((element: HTMLCanvasElement | HTMLImageElement) => {
    const copy = new OffscreenCanvas(1, 1).getContext("2d");
    copy?.drawImage(element, -element.width / 3, -element.height / 3, element.width, element.height);
    const pixel = copy?.getImageData(0, 0, 1, 1);
    // Pictures may come as JPEG, so only the strong channels count.
    return [...(pixel?.data ?? [])].slice(0, 3).map((channel) => (channel > 127 ? 255 : 0));
  });
}

/** The page's scripts, WASM and buffers, once its garbage is collected. */
export async function memoryOf(page: Page) {
  const devtools = await page.context().newCDPSession(page);
  // What is held through the WASM is freed by finalizers, and so only by a later collection.
  for (let round = 0; round < 3; round++) await devtools.send("HeapProfiler.collectGarbage");
  const heap = await devtools.send("Runtime.getHeapUsage");
  const { nodes, jsEventListeners } = await devtools.send("Memory.getDOMCounters");
  await devtools.detach();
  return { bytes: heap.usedSize + heap.backingStorageSize, nodes, listeners: jsEventListeners };
}
