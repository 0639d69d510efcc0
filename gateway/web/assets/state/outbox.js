// Messages that the gateway has not acknowledged. Each survives a reload, and is sent again under the
// same idempotency key until the gateway answers.

/** @import {Result} from "./protocol.js" */
import { connection, RequestError } from "./connection.js";
import { readHistory } from "./history.js";
import { isMadeUp, newId } from "./protocol.js";
import { coalesced, Signal } from "./signals.js";
import { Upload, uploadChanged } from "./uploads.js";
import { loadOwn, ownNamesStarting, saveOwn } from "./user-storage.js";

/**
 * @typedef {{sessionKey: string, sessionId?: string, message: string, replyToId?: string}} Send
 *
 * @typedef {object} Outgoing
 * @property {string} id
 * @property {Send} send
 * @property {Upload[]} uploads
 * @property {string} [model] The model to set, if this message starts a session.
 * @property {string | null} [formerLeafId] The branch's last entry before the rewind, if this message follows one.
 * @property {number} at
 * @property {boolean} [accepted]
 * @property {boolean} [refused]
 * @property {string} [problem]
 */

const RETRY_MS = 1000;
/** A message is not retried if the gateway asks for a longer wait, as it does for a spent daily budget. */
const LONGEST_WAIT_MS = 60_000;

/** A rewind is undone only within this time, because later the user may have continued from it. */
const UNDO_REWIND_MS = 10_000;

class Outbox {
  /** @type {Signal} */
  changed = new Signal();
  /**
   * The gateway has acknowledged a message of the session `key`.
   * @type {Signal<{key: string, answer?: Result<"chat.send">}>}
   */
  accepted = new Signal();
  /** @type {Outgoing[]} */
  #items = [];

  /** @param {string} sessionKey */
  of(sessionKey) {
    return this.#items.filter((item) => item.send.sessionKey === sessionKey);
  }

  get sessionKeys() {
    return this.#items.map(({ send }) => send.sessionKey);
  }

  /** Whether a message of the session cannot be sent until the user acts. @param {string} sessionKey */
  needsAttention(sessionKey) {
    return this.of(sessionKey).some(({ refused, uploads }) => refused || uploads.some(({ problem }) => problem));
  }

  /** Whether closing the page would lose an unfinished upload, or a message too large for the browser to keep. */
  get wouldLoseData() {
    const unsent = this.#items.filter(({ accepted }) => !accepted);
    return unsent.some(({ id, uploads }) => !loadOwn(`outbox:${id}`) || uploads.some(({ isUnderway }) => isUnderway));
  }

  /**
   * @param {Send} send
   * @param {Upload[]} uploads
   * @param {Pick<Outgoing, "model" | "formerLeafId">} options
   */
  add(send, uploads, options) {
    const item = { id: newId(), send, uploads, ...options, at: Date.now() };
    this.#items.push(item);
    saveOwn(`outbox:${item.id}`, item);
    this.changed.emit();
    this.flush();
  }

  /** @param {Outgoing} item */
  remove(item) {
    this.#items = this.#items.filter((other) => other !== item);
    saveOwn(`outbox:${item.id}`, null);
    this.changed.emit();
  }

  /** Loads the messages that were unsent before a reload. Call it once the user is known. */
  restore() {
    /** @type {Outgoing[]} */
    const items = ownNamesStarting("outbox:").flatMap((name) => loadOwn(name) ?? []);
    for (const item of items) item.uploads = item.uploads.map((description) => new Upload(description));
    this.#items = items.sort((one, other) => one.at - other.at);
  }

  /** @param {Upload} upload */
  onUploadChanged(upload) {
    const item = this.#items.find(({ uploads }) => uploads.includes(upload));
    if (!item) return;
    saveOwn(`outbox:${item.id}`, item);
    this.changed.emit();
    this.flush();
  }

  flush = coalesced(async () => {
    // A message that must be retried blocks the later ones of its session, to keep their order.
    // One that waits for its files blocks none.
    const blockedSessions = new Set();
    const ready = this.#items.filter((item) => !item.accepted && !item.refused && item.uploads.every(({ id }) => id));
    for (const item of ready) {
      if (!connection.online) return;
      if (!this.#items.includes(item)) continue;
      if (!blockedSessions.has(item.send.sessionKey)) await this.#send(item);
      if (!item.accepted && !item.refused) blockedSessions.add(item.send.sessionKey);
    }
    if (blockedSessions.size > 0) setTimeout(this.flush, RETRY_MS);
  });

  /** @param {Outgoing} item */
  async #send(item) {
    const { send, uploads, model } = item;
    const attachments = uploads.map(({ id, fileName }) => ({ id, fileName }));
    let answer;
    try {
      if (model) await connection.request("sessions.patch", { key: send.sessionKey, model });
      answer = await connection.request("chat.send", { ...send, attachments, idempotencyKey: item.id });
      item.accepted = true;
    } catch (error) {
      if (!(error instanceof RequestError)) throw error;
      // An error with this run's id means that an earlier attempt was accepted, and its run failed.
      item.accepted = error.payload?.runId === item.id;
      item.refused = !item.accepted && (!error.isRetryable || error.retryAfterMs > LONGEST_WAIT_MS);
      item.problem = connection.online && !item.accepted ? error.message : undefined;
    }
    if (item.refused) {
      saveOwn(`outbox:${item.id}`, item);
      // If this fails, the old branch is still under Branches, and an empty session can be deleted.
      await undoPreparations(item).catch(() => {});
    }
    if (item.accepted) {
      saveOwn(`outbox:${item.id}`, null);
      this.accepted.emit({ key: send.sessionKey, answer });
    }
    this.changed.emit();
  }
}

/** Undoes the rewind or the new session that was made for a refused message. @param {Outgoing} item */
async function undoPreparations({ send: { sessionKey }, model, formerLeafId, at }) {
  if (formerLeafId) {
    if (Date.now() - at < UNDO_REWIND_MS)
      await connection.request("sessions.branches.switch", { sessionKey, leafEntryId: formerLeafId });
    return;
  }
  // A session is deleted only if the page generated its key, since somebody else may use any other.
  if (!model || !isMadeUp(sessionKey)) return;
  const { sessionInfo } = await readHistory(sessionKey, { limit: 1 });
  const { activeLeafEntryId, hasActiveRun, label, sessionId } = sessionInfo;
  if (hasActiveRun || activeLeafEntryId || label) return;
  await connection.request("sessions.delete", { key: sessionKey, expectedSessionId: sessionId });
}

export const outbox = new Outbox();

uploadChanged.on((upload) => outbox.onUploadChanged(upload));
