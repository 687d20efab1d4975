// What tests and benchmarks put on a desktop.

import type { Sandbox } from "./sandbox.ts";

/** Shows a page in the desktop's browser, with the keyboard in it. */
export async function showPage(sandbox: Sandbox, html: string): Promise<void> {
  await sandbox.sh(
    "cat >/tmp/scene.html",
    `<!doctype html><meta charset="utf-8"><title>Scene</title>${html}`,
  );
  await sandbox.server.pols(["browser", "go", sandbox.name, "file:///tmp/scene.html"]);
  await sandbox.sh(
    "xdotool search --sync --onlyvisible --name '^Scene' windowactivate --sync mousemove 900 600 click 1",
  );
}

/** Where the square is that each key turns from black to white or back. */
export const KEY_SQUARE = { x: 60, y: 500 };

/** Where the stripes are that say how far it has scrolled, lowest bit first. */
export const OFFSET_BITS = { count: 15, width: 8, y: 700 };

/** Text and gradients. `s` starts and stops its scrolling, at 600 pixels a second, and a fragment sets it. */
export const SCROLLING_PAGE = `
<style>
  body { margin: 0; font: 16px/1.5 sans-serif }
  section { padding: 12px 48px 12px 160px }
  #square { position: fixed; left: 0; top: 300px; width: 120px; height: 200px; background: black }
  #bits { position: fixed; left: 0; top: 520px; height: 200px; display: flex }
  #bits > * { width: 8px }
</style>
<body><div id="square"></div><div id="bits">${"<span></span>".repeat(OFFSET_BITS.count)}</div>
<script>
  const words = "a sandbox is one Linux machine with its own disk, desktop and browser, which people can watch 0123456789".split(" ");
  let seed = 1;
  const word = () => words[(seed = (seed * 48271) % 2147483647) % words.length];
  for (let index = 0; index < 200; index++) {
    const section = document.body.appendChild(document.createElement("section"));
    section.style.background = "linear-gradient(90deg, white, hsl(" + index * 37 + " 70% 85%))";
    section.innerHTML = "<h2>Part " + index + "</h2><p>" + Array.from({ length: 160 }, word).join(" ");
  }
  const show = (offset) => {
    scrollTo(0, offset);
    [...bits.children].forEach((bit, index) => (bit.style.background = (offset >> index) & 1 ? "white" : "black"));
  };
  onhashchange = () => show(Number(location.hash.slice(1)));
  let isScrolling = false;
  const step = (now) => {
    if (!isScrolling) return;
    show(Math.round(now * 0.6) % 30000);
    requestAnimationFrame(step);
  };
  onkeydown = ({ key }) => {
    if (key !== "s") square.style.background = square.style.background === "white" ? "black" : "white";
    else if ((isScrolling = !isScrolling)) requestAnimationFrame(step);
  };
</script>`;

export const toggleScrolling = (sandbox: Sandbox) => sandbox.sh("xdotool key s");

export const closeBrowser = (sandbox: Sandbox) =>
  sandbox.sh("pkill -x chromium; while pgrep -x chromium -r RS; do sleep 0.1; done");
