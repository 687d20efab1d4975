// A Tailwind plugin: `icon-[play]` draws that Lucide icon in the colour of the text.

import { icons } from "@iconify-json/lucide";
import type { PluginAPI } from "tailwindcss/plugin";

function image(name: string): string {
  const icon = icons.icons[icons.aliases?.[name]?.parent ?? name];
  if (!icon) throw new Error(`Lucide has no icon named "${name}"`);
  const svg = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24">${icon.body}</svg>`;
  return `url('data:image/svg+xml,${svg.replace(/[<>#%']/g, (c) => `%${c.charCodeAt(0).toString(16)}`)}')`;
}

export default function lucide(tailwind: PluginAPI): void {
  // In the base layer, so that `size-4` or `hidden` overrides it.
  tailwind.addBase({
    '[class*="icon-["]': {
      display: "inline-block",
      flex: "none",
      width: "1em",
      height: "1em",
      backgroundColor: "currentColor",
      mask: "var(--icon) center / contain no-repeat",
      forcedColorAdjust: "preserve-parent-color",
    },
  });
  tailwind.matchUtilities({ icon: (name) => ({ "--icon": image(name) }) });
}
