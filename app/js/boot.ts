// Loads the WASM, which hydrates the page.

import init from "./frontend.js";
import { supportSplitters } from "./panes.ts";
import { reloadIfUpgraded } from "./upgrade.ts";

/** The WASM asks for the page's part once it runs, and then finds it in the cache. */
function prefetchPart(): void {
  const files = document.querySelector<HTMLMetaElement>("meta[name=pols-part]")?.content;
  for (const file of files?.split(" ") ?? [])
    fetch(file)
      .then((response) => response.blob())
      .catch(() => undefined);
}

/** Else noVNC would be fetched, and would connect, only once the page has hydrated. */
async function prepareDesktop(): Promise<void> {
  if (!document.querySelector("[aria-label='Desktop connection']")) return;
  const { connectEarly } = await import("./desktop/viewer.ts");
  const [, page, link] = location.pathname.split("/");
  if (page === "view" && link) connectEarly(`/ws/links/${link}/desktop`);
}

/** By the second click of a double click, another row's button may have moved under the pointer. */
function ignoreSecondClick(event: MouseEvent): void {
  const button = event.target instanceof Element ? event.target.closest("button") : null;
  if (event.detail > 1 && button?.form && button.type === "submit") event.preventDefault();
  if (event.detail > 1 && button?.closest("[data-single-click]")) event.stopImmediatePropagation();
}

/** A phone's keyboard covers the page without resizing it. A screen that fills the window stays above it. */
function followVisibleArea(): void {
  if (visualViewport?.scale !== 1) return;
  const { style } = document.documentElement;
  style.setProperty("--visible-top", `${visualViewport.offsetTop}px`);
  style.setProperty("--visible-height", `${visualViewport.height}px`);
}

// From the next page on, the server renders times in this zone.
document.cookie = `pols_zone=${-new Date().getTimezoneOffset()}; path=/; max-age=34560000; samesite=lax`;
addEventListener("click", ignoreSecondClick, { capture: true });
for (const type of ["resize", "scroll"]) visualViewport?.addEventListener(type, followVisibleArea);
prefetchPart();
prepareDesktop().catch(() => undefined);
supportSplitters();
try {
  await init();
} catch (failure) {
  await reloadIfUpgraded();
  throw failure;
}
