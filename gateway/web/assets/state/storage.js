// What the page keeps in the browser. Storage may be full or forbidden, and the page works on.

const PREFIX = "claw:";

/** @typedef {"localStorage" | "sessionStorage"} Area */

/**
 * @param {string} name
 * @param {Area} area
 * @returns {any}
 */
export function load(name, area = "localStorage") {
  try {
    return JSON.parse(window[area].getItem(PREFIX + name) ?? "null");
  } catch {
    return null;
  }
}

/**
 * @param {string} name
 * @param {unknown} value `null` removes it.
 * @param {Area} area
 */
export function save(name, value, area = "localStorage") {
  try {
    if (value === null) window[area].removeItem(PREFIX + name);
    else window[area].setItem(PREFIX + name, JSON.stringify(value));
  } catch {
    // Whoever must know reads it back.
  }
}

/** @param {string} start */
export function namesStarting(start) {
  try {
    const keys = Object.keys(localStorage).filter((key) => key.startsWith(PREFIX + start));
    return keys.map((key) => key.slice(PREFIX.length));
  } catch {
    return [];
  }
}

/** @param {(name: string) => void} listener Hears of each name under which another tab saves. */
export function watchAll(listener) {
  addEventListener("storage", ({ key }) => key?.startsWith(PREFIX) && listener(key.slice(PREFIX.length)));
}

/**
 * @param {string} name
 * @param {(value: any) => void} listener Hears of what other tabs save under the name.
 */
export function watch(name, listener) {
  watchAll((saved) => saved === name && listener(load(name)));
}
