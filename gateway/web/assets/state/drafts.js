// The unsent text and files of each session. A draft survives a reload, and the deletion of its session.

import { Signal } from "./signals.js";
import { Upload, uploadChanged } from "./uploads.js";
import { loadOwn, ownNamesStarting, saveOwn, watchOwn } from "./user-storage.js";

/**
 * @typedef {{id?: string, text: string}} ReplyTarget A target without an id is quoted in the message's text.
 *
 * @typedef {object} Draft
 * @property {string} text
 * @property {Upload[]} uploads
 * @property {ReplyTarget} [replyTo]
 * @property {string} [model] The choice for a session that is not stored yet.
 */

const PREFIX = "draft:";
/** @type {Draft} */
export const EMPTY_DRAFT = { text: "", uploads: [], replyTo: undefined, model: undefined };

/** @type {Map<string, Draft>} */
const drafts = new Map();

/** @type {Signal} */
export const draftChanged = new Signal();

/**
 * @param {string} key
 * @returns {Draft}
 */
export function draftOf(key) {
  const known = drafts.get(key);
  if (known) return known;
  /** @type {Draft | null} */
  const stored = loadOwn(PREFIX + key);
  if (!stored) return EMPTY_DRAFT;
  const draft = { ...stored, uploads: stored.uploads.map((description) => new Upload(description)) };
  drafts.set(key, draft);
  return draft;
}

/**
 * @param {string} key
 * @param {Partial<Draft>} change
 */
export function editDraft(key, change) {
  const draft = { ...draftOf(key), ...change };
  drafts.set(key, draft);
  saveOwn(PREFIX + key, hasDraft(key) || draft.replyTo || draft.model ? draft : null);
  draftChanged.emit();
}

/** @param {string} key */
export function hasDraft(key) {
  const { text, uploads } = draftOf(key);
  return text.trim() !== "" || uploads.length > 0;
}

/**
 * Puts text and files ahead of what the draft has.
 * @param {string} key
 * @param {{text: string, uploads: Upload[]}} addition
 */
export function addToDraft(key, addition) {
  const { text, uploads } = draftOf(key);
  editDraft(key, {
    text: [addition.text, text].filter(Boolean).join("\n\n"),
    uploads: [...addition.uploads, ...uploads],
  });
}

/**
 * @param {string} from
 * @param {string} to
 */
export function moveDraft(from, to) {
  if (from === to) return;
  const draft = draftOf(from);
  addToDraft(to, draft);
  if (draft.replyTo) editDraft(to, { replyTo: { text: draft.replyTo.text } });
  editDraft(from, EMPTY_DRAFT);
}

export function keysWithDrafts() {
  const stored = ownNamesStarting(PREFIX).map((name) => name.slice(PREFIX.length));
  return [...new Set([...stored, ...drafts.keys()])].filter(hasDraft).sort();
}

export function hasUnfinishedUploads() {
  return [...drafts.values()].some(({ uploads }) => uploads.some(({ isUnderway }) => isUnderway));
}

// The tabs share each draft. An unfinished upload exists only in the tab that started it, so that tab keeps it.
watchOwn(PREFIX, (key) => {
  const unfinished = drafts.get(key)?.uploads.filter(({ id }) => !id) ?? [];
  drafts.delete(key);
  const draft = draftOf(key);
  drafts.set(key, { ...draft, uploads: [...draft.uploads.filter(({ id }) => id), ...unfinished] });
  draftChanged.emit();
});

uploadChanged.on((upload) => {
  for (const [key, { uploads }] of drafts) if (uploads.includes(upload)) editDraft(key, {});
});
