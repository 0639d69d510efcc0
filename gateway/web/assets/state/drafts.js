// What is being written in each session. Text and reply target outlast the page; files do not fit.

/** @import {Upload} from "./protocol.js" */
import { Signal } from "./signals.js";
import { loadOwn, saveOwn } from "./user-storage.js";

/**
 * @typedef {{id?: string, text: string}} ReplyTarget Without an id, it is not stored yet.
 * @typedef {{text: string, replyTo?: ReplyTarget, uploads: Upload[]}} Draft
 */

/** @type {Map<string, Draft>} */
const drafts = new Map();

/** @type {Signal} */
export const draftChanged = new Signal();

/**
 * @param {string} key
 * @returns {Draft}
 */
export function draftOf(key) {
  return drafts.get(key) ?? { text: "", uploads: [], ...loadOwn(`draft:${key}`) };
}

/**
 * @param {string} key
 * @param {Partial<Draft>} change
 */
export function editDraft(key, change) {
  const draft = { ...draftOf(key), ...change };
  const { text, replyTo } = draft;
  drafts.set(key, draft);
  saveOwn(`draft:${key}`, text || replyTo ? { text, replyTo } : null);
  draftChanged.emit();
}

export function hasUnsentFiles() {
  return [...drafts.values()].some((draft) => draft.uploads.length > 0);
}
