// Messages on their way. Each is kept, across reloads too, and sent under the same idempotency key
// until the gateway answers.

import { connection, RequestError } from "./connection.js";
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
 * @property {string} [model] For a session that this message starts.
 * @property {string} [formerLeafId] The end of the branch that was rewound to make way for it.
 * @property {number} at
 * @property {boolean} [accepted]
 * @property {boolean} [refused]
 * @property {string} [problem]
 */

const RETRY_MS = 1000;
/** A refusal that lasts longer, as for a spent daily budget, is not waited out. */
const LONGEST_WAIT_MS = 60_000;

/** Later than this, the user may have gone on from the rewound place. */
const UNDO_REWIND_MS = 10_000;

class Outbox {
  /** @type {Signal} */
  changed = new Signal();
  /** With the session's key, and the gateway's answer. @type {Signal<{key: string, answer?: {aborted?: boolean}}>} */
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

  /** Whether a message of the session waits for the user. @param {string} sessionKey */
  isStuck(sessionKey) {
    return this.of(sessionKey).some(({ refused, uploads }) => refused || uploads.some(({ problem }) => problem));
  }

  /** Whether closing the page would lose a file on its way, or a message too large for the browser to keep. */
  get isAtRisk() {
    const unsent = this.#items.filter(({ accepted }) => !accepted);
    return unsent.some(({ id, uploads }) => !loadOwn(`outbox:${id}`) || uploads.some(({ isUnderway }) => isUnderway));
  }

  /**
   * @param {Send} send
   * @param {Upload[]} uploads
   * @param {Pick<Outgoing, "model" | "formerLeafId">} circumstances
   */
  add(send, uploads, circumstances) {
    const item = { id: newId(), send, uploads, ...circumstances, at: Date.now() };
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

  /** Takes up what an earlier page left unsent. It needs the user's identity. */
  restore() {
    /** @type {Outgoing[]} */
    const items = ownNamesStarting("outbox:").flatMap((name) => loadOwn(name) ?? []);
    for (const item of items) item.uploads = item.uploads.map((description) => new Upload(description));
    this.#items = items.sort((one, other) => one.at - other.at);
  }

  /** @param {Upload} upload */
  hearOf(upload) {
    const item = this.#items.find(({ uploads }) => uploads.includes(upload));
    if (!item) return;
    saveOwn(`outbox:${item.id}`, item);
    this.changed.emit();
    this.flush();
  }

  flush = coalesced(async () => {
    // A message that the gateway has put off holds back the later ones of its session, to keep their
    // order. One that waits for its files holds back none.
    const held = new Set();
    const ready = this.#items.filter((item) => !item.accepted && !item.refused && item.uploads.every(({ id }) => id));
    for (const item of ready) {
      if (!connection.online) return;
      if (!this.#items.includes(item)) continue;
      if (!held.has(item.send.sessionKey)) await this.#send(item);
      if (!item.accepted && !item.refused) held.add(item.send.sessionKey);
    }
    if (held.size > 0) setTimeout(this.flush, RETRY_MS);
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
      // An error that names the run is that of a message that did arrive before.
      item.accepted = error.payload?.runId === item.id;
      item.refused = !item.accepted && (!error.isPassing || error.retryAfterMs > LONGEST_WAIT_MS);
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

/** A message that is refused leaves its session as it was. @param {Outgoing} item */
async function undoPreparations({ send: { sessionKey }, model, formerLeafId, at }) {
  if (formerLeafId) {
    if (Date.now() - at < UNDO_REWIND_MS)
      await connection.request("sessions.branches.switch", { sessionKey, leafEntryId: formerLeafId });
    return;
  }
  // Only a key that the page made up is sure to be used by nobody else.
  if (!model || !isMadeUp(sessionKey)) return;
  const { sessionInfo } = await connection.request("chat.history", { sessionKey, limit: 1 });
  const { activeLeafEntryId, hasActiveRun, label, sessionId } = sessionInfo;
  if (hasActiveRun || activeLeafEntryId || label) return;
  await connection.request("sessions.delete", { key: sessionKey, expectedSessionId: sessionId });
}

export const outbox = new Outbox();

uploadChanged.on((upload) => outbox.hearOf(upload));
