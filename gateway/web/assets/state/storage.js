// What the page keeps in the browser. The page also works if storage is full or forbidden.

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
    // A caller that needs to know whether it was saved reads the value back.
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

/** @param {(name: string) => void} listener Called with each name under which another tab saves. */
export function watchAll(listener) {
  addEventListener("storage", ({ key }) => key?.startsWith(PREFIX) && listener(key.slice(PREFIX.length)));
}

/**
 * @param {string} name
 * @param {(value: any) => void} listener Called with each value that another tab saves under the name.
 */
export function watch(name, listener) {
  watchAll((saved) => saved === name && listener(load(name)));
}
