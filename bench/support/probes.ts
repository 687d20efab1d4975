// Times small requests from a thread of their own, so that making the load does not count as waiting.

import { once } from "node:events";
import { Worker } from "node:worker_threads";

export interface Probe {
  url: string;
  init?: { method: string; headers: Record<string, string>; body: string };
}

/** Runs in the worker, so it can use nothing from outside. */
async function probeUntilClosed(): Promise<void> {
  const threads = process.getBuiltinModule("node:worker_threads");
  const { parentPort } = threads;
  const probes = threads.workerData as Probe[];
  const PAUSE_MILLIS = 5;
  let samples = probes.map((): number[] => []);
  const underWay: Promise<void>[] = [];
  parentPort?.on("message", () => {
    void Promise.all(underWay).then(() => {
      parentPort.postMessage(samples);
      samples = samples.map(() => []);
    });
  });
  const time = async ({ url, init }: Probe, index: number) => {
    const began = performance.now();
    const reply = await fetch(url, init);
    const body = await reply.text();
    if (!reply.ok) throw new Error(`${url}: ${body}`);
    samples[index]?.push(performance.now() - began);
  };
  const run = async (probe: Probe, index: number) => {
    for (;;) {
      await (underWay[index] = time(probe, index));
      await new Promise((resolve) => setTimeout(resolve, PAUSE_MILLIS));
    }
  };
  await Promise.all(probes.map(run));
}

export class Probes {
  readonly #worker: Worker;

  constructor(probes: Probe[]) {
    this.#worker = new Worker(`(${probeUntilClosed.toString()})()`, { eval: true, workerData: probes });
  }

  /** The times of each probe's requests that were under way during `work`. */
  async during(work: () => Promise<unknown>): Promise<number[][]> {
    await this.#take();
    await work();
    return this.#take();
  }

  async close(): Promise<void> {
    await this.#worker.terminate();
  }

  async #take(): Promise<number[][]> {
    this.#worker.postMessage("take");
    return ((await once(this.#worker, "message")) as [number[][]])[0];
  }
}
