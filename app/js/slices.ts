// Spreads hydration over short tasks, for app/src/hydration.

/** Far below a long task's 50 ms, since a step may overrun it and the machine may be busy. */
const SLICE_MS = 4;

/** What a person does finds the whole page working. */
const FINISHING = [
  ...["pointerdown", "mousedown", "click", "keydown", "input", "change", "submit", "reset"],
  ...["focus", "blur", "close", "dragenter", "drop", "popstate"],
];
/** These come unasked, and are missed as they were before the WASM arrived. */
const DROPPED = ["pointermove", "pointerleave", "load", "error", "animationend"];

/** A timer would be slowed down in a hidden tab. */
function nextTask(): Promise<unknown> {
  const { port1, port2 } = new MessageChannel();
  port2.postMessage(null);
  return new Promise((resolve) => (port1.onmessage = resolve));
}

/** Calls each step until it returns false. No event reaches a handler of the page while views remain. */
export async function runInSlices(hydrateView: () => boolean, startTask: () => boolean): Promise<void> {
  const [views, tasks] = [new AbortController(), new AbortController()];
  let isInStep = false;
  const runUntil = (deadline: number): void => {
    // A step may itself cause an event, as by moving the focus.
    if (isInStep) return;
    isInStep = true;
    while (!views.signal.aborted && performance.now() < deadline) if (!hydrateView()) views.abort();
    while (!tasks.signal.aborted && performance.now() < deadline) if (!startTask()) tasks.abort();
    isInStep = false;
  };
  for (const type of FINISHING)
    addEventListener(type, () => runUntil(Infinity), { capture: true, signal: tasks.signal });
  for (const type of DROPPED)
    document.addEventListener(type, (event) => event.stopPropagation(), {
      capture: true,
      signal: views.signal,
    });
  while (!tasks.signal.aborted) {
    await nextTask();
    runUntil(performance.now() + SLICE_MS);
  }
}
