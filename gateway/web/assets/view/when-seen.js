// Work that is put off until its element comes near the screen.

import { connection } from "../state/connection.js";

/** @type {WeakMap<Element, () => Promise<unknown>>} */
const tasks = new WeakMap();

const watcher = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) if (isIntersecting) run(target);
});

/**
 * A task that fails is tried again after the next reconnect.
 * @param {Element} element
 * @param {() => Promise<unknown>} task
 */
export function whenSeen(element, task) {
  tasks.set(element, task);
  watcher.observe(element);
}

/** @param {Element} element */
function run(element) {
  watcher.unobserve(element);
  tasks
    .get(element)?.()
    .catch(() => element.setAttribute("data-unfinished", ""));
}

connection.changed.on(() => {
  if (!connection.online) return;
  for (const element of document.querySelectorAll("[data-unfinished]")) {
    element.removeAttribute("data-unfinished");
    watcher.observe(element);
  }
});
