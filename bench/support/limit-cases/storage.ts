// Volumes and files.

import { expect } from "@playwright/test";
import { cliOf } from "../lab.ts";
import { bash as bashOnHost } from "../shell.ts";
import { range, repeat } from "../turns.ts";
import { type Fixture, GIB, type LimitCase, MIB, SANDBOX } from "./case.ts";

const FILL_BYTES = 1800 * MIB;

export function storageCases({ server, api, bash, removeAll }: Fixture, folder: string): LimitCase[] {
  const createVolume = (number: number, bytes: number) =>
    api("POST", "/volumes", { name: `v${number}`, size_bytes: bytes });
  const startWithVolumes = async (count: number) => {
    const volumes = range(count).map((number) => ({ volume: `v${number}`, path: `/mnt/v${number}` }));
    const sandbox = await api("POST", "/sandboxes?wait_seconds=60", { name: "held", volumes });
    expect(sandbox).toMatchObject({ status: "running" });
  };
  const cleanUp = () => api("DELETE", "/sandboxes/held?wait_seconds=60").then(() => removeAll("/volumes"));
  const onHost = (script: string) => bashOnHost(`cd ${folder}; ${script}`, cliOf(server));
  let filled = 0;

  return [
    {
      name: "A sandbox with 8 volumes",
      size: 8,
      before: (count) => repeat(count, (number) => createVolume(number, 16 * MIB)),
      work: startWithVolumes,
      after: cleanUp,
    },
    {
      name: "A volume of 1 TiB, made and attached",
      size: 1024 * GIB,
      work: (bytes) => createVolume(0, bytes).then(() => startWithVolumes(1)),
      after: cleanUp,
    },
    {
      name: "A file that fills a disk of 2 GiB, in and out",
      size: FILL_BYTES,
      // The parts fill one disk together. Deleting each would let the host reuse its blocks, which is faster.
      before: async (bytes) => {
        if (filled === 0) await createVolume(0, 2 * GIB).then(() => startWithVolumes(1));
        await onHost(`[[ -e sent${bytes} ]] || head --bytes ${bytes} <(yes some words) >sent${bytes}; sync`);
        filled += bytes;
      },
      work: (bytes) =>
        onHost(`pols cp sent${bytes} held:/mnt/v0/${filled}; pols cp held:/mnt/v0/${filled} got${filled}`),
      after: async () => {
        if (filled < FILL_BYTES) return;
        await onHost("rm got*").then(cleanUp);
        filled = 0;
      },
    },
    {
      name: "A page of 1,000 files",
      size: 1000,
      before: (count) => bash(`mkdir -p f${count}; cd f${count}; seq ${count} | xargs touch`),
      work: (count) => api("GET", `${SANDBOX}/files?path=f${count}&limit=1000`),
    },
  ];
}
