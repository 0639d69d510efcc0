// What the page keeps for one user. Each name starts with the identity that the gateway gave, so
// the page shows none of it to the next user of the browser.

import { connection } from "./connection.js";
import { userKey } from "./protocol.js";
import { load, namesStarting, save, watchAll } from "./storage.js";

const prefix = () => connection.identity && `user:${userKey(connection.identity)}:`;

/** @param {string} name */
export function loadOwn(name) {
  return prefix() ? load(prefix() + name) : null;
}

/**
 * @param {string} name
 * @param {unknown} value `null` removes it.
 */
export function saveOwn(name, value) {
  if (prefix()) save(prefix() + name, value);
}

/** @param {string} start */
export function ownNamesStarting(start) {
  const own = prefix();
  return own ? namesStarting(own + start).map((name) => name.slice(own.length)) : [];
}

/**
 * @param {string} start
 * @param {(rest: string) => void} listener Called when another tab saves under a name that begins with `start`.
 */
export function watchOwn(start, listener) {
  watchAll((name) => {
    const own = prefix();
    if (own && name.startsWith(own + start)) listener(name.slice(own.length + start.length));
  });
}

export function clearOwn() {
  for (const name of ownNamesStarting("")) saveOwn(name, null);
}

// Drafts and unsent messages that were stored without a user are deleted, because their author is unknown.
for (const name of ["draft:", "outbox:"].flatMap(namesStarting)) save(name, null);
