// Messages on their way. Each is kept, across reloads too, and sent under the same idempotency key
// until the gateway answers.

/** @import {Upload} from "./protocol.js" */
import { connection, RequestError } from "./connection.js";
import { newId } from "./protocol.js";
import { coalesced, Signal } from "./signals.js";
import { loadOwn, ownNamesStarting, saveOwn } from "./user-storage.js";

/**
 * @typedef {{sessionKey: string, sessionId?: string, message: string, replyToId?: string, attachments: Upload[]}} Send
 *
 * @typedef {object} Outgoing
 * @property {string} id
 * @property {Send} send
 * @property {number} at
 * @property {boolean} [accepted]
 * @property {boolean} [refused]
 * @property {string} [problem]
 */

const RETRY_MS = 1000;
/** A refusal that lasts longer, as for a spent daily budget, is not waited out. */
const LONGEST_WAIT_MS = 60_000;

class Outbox {
  /** @type {Signal} */
  changed = new Signal();
  /** With the session's key. @type {Signal<string>} */
  accepted = new Signal();
  /** @type {Outgoing[]} */
  #items = [];

  /** @param {string} sessionKey */
  of(sessionKey) {
    return this.#items.filter((item) => item.send.sessionKey === sessionKey);
  }

  /** Whether closing the page would lose a message, which was too large for the browser to keep. */
  get isAtRisk() {
    return this.#items.some((item) => !item.accepted && !loadOwn(`outbox:${item.id}`));
  }

  /** @param {Send} send */
  add(send) {
    const item = { id: newId(), send, at: Date.now() };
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
    const items = ownNamesStarting("outbox:").flatMap((name) => loadOwn(name) ?? []);
    this.#items = items.sort((one, other) => one.at - other.at);
  }

  flush = coalesced(async () => {
    // A message that must wait holds back the later ones of its session, to keep their order.
    const held = new Set();
    for (const item of this.#items.filter(({ accepted, refused }) => !accepted && !refused)) {
      if (!connection.online) return;
      if (!held.has(item.send.sessionKey)) await this.#send(item);
      if (!item.accepted && !item.refused) held.add(item.send.sessionKey);
    }
    if (held.size > 0) setTimeout(this.flush, RETRY_MS);
  });

  /** @param {Outgoing} item */
  async #send(item) {
    try {
      await connection.request("chat.send", { ...item.send, idempotencyKey: item.id });
      item.accepted = true;
    } catch (error) {
      if (!(error instanceof RequestError)) throw error;
      // An error that names the run is that of a message that did arrive before.
      item.accepted = error.payload?.runId === item.id;
      item.refused = !item.accepted && (!error.isPassing || error.retryAfterMs > LONGEST_WAIT_MS);
      item.problem = connection.online && !item.accepted ? error.message : undefined;
    }
    if (item.refused) saveOwn(`outbox:${item.id}`, item);
    if (item.accepted) {
      saveOwn(`outbox:${item.id}`, null);
      this.accepted.emit(item.send.sessionKey);
    }
    this.changed.emit();
  }
}

export const outbox = new Outbox();
