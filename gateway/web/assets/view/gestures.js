// Ignores the second click of a double click, and the repeats of a held key. They would otherwise
// act on whichever control the first one has put in the same place.

import { isSendKey } from "./dom.js";

/** Double taps are detected here, because not every touch screen counts them in `event.detail`. */
const DOUBLE_TAP_MS = 400;
const DOUBLE_TAP_PX = 24;

/** @type {MouseEvent | undefined} */
let lastTap;

/** @param {MouseEvent} event */
function isSecondTap(event) {
  const before = lastTap;
  lastTap = /** @type {PointerEvent} */ (event).pointerType === "touch" ? event : undefined;
  if (!before || !lastTap) return false;
  const distance = Math.hypot(event.clientX - before.clientX, event.clientY - before.clientY);
  return event.timeStamp - before.timeStamp < DOUBLE_TAP_MS && distance < DOUBLE_TAP_PX;
}

/** @param {Event} event */
function ignore(event) {
  event.preventDefault();
  event.stopPropagation();
}

export function ignoreRepeatedInput() {
  const onClick = (/** @type {MouseEvent} */ event) => {
    const isRepeat = isSecondTap(event) || event.detail > 1;
    if (isRepeat && event.target instanceof Element && event.target.closest("button, .menu, nav a")) ignore(event);
  };
  const onKey = (/** @type {KeyboardEvent} */ event) => {
    const acts = event.target instanceof HTMLTextAreaElement ? isSendKey(event) : event.key === "Enter";
    if (event.repeat && acts) ignore(event);
  };
  addEventListener("click", onClick, { capture: true });
  addEventListener("keydown", onKey, { capture: true });
}
