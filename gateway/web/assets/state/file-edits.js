// Changes to workspace files that are not saved yet. They survive a reload, if the browser has room for them.

/** @import {Place} from "./workspace.js" */
import { loadOwn, ownNamesStarting, saveOwn } from "./user-storage.js";

/** @typedef {{text: string, baseHash?: string}} Edit `baseHash` is the version it began from, unless the file is new. */

/** What was typed in this tab, which another tab's edit of the same file must not replace. @type {Map<string, Edit>} */
const edits = new Map();

/** @param {Place} place */
const keyOf = ({ agentId, path }) => `edit:${agentId}:${path}`;

/**
 * @param {Place} place
 * @returns {Edit | undefined}
 */
export function editOf(place) {
  return edits.get(keyOf(place)) ?? loadOwn(keyOf(place)) ?? undefined;
}

/**
 * @param {Place} place
 * @param {Edit} edit
 */
export function keepEdit(place, edit) {
  edits.set(keyOf(place), edit);
  saveOwn(keyOf(place), edit);
}

/** @param {Place} place */
export function dropEdit(place) {
  edits.delete(keyOf(place));
  saveOwn(keyOf(place), null);
}

/** @param {string} agentId */
export function editedPaths(agentId) {
  const start = keyOf({ agentId, path: "" });
  const keys = new Set([...ownNamesStarting(start), ...edits.keys()].filter((key) => key.startsWith(start)));
  return [...keys].map((key) => key.slice(start.length)).sort();
}

export function wouldLoseEdits() {
  return [...edits].some(([key, { text }]) => loadOwn(key)?.text !== text);
}
