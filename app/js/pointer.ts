// Whether someone is on their way to a click, which an update of the page could send elsewhere.

const REST_MILLIS = 400;
let movedAt = -Infinity;

addEventListener("pointermove", ({ target, movementX, movementY }) => {
  const isOnScreen = target instanceof Element && target.closest("[data-captures-keys]");
  if ((movementX || movementY) && !isOnScreen) movedAt = performance.now();
});

export const isPointerMoving = (): boolean => performance.now() - movedAt < REST_MILLIS;
