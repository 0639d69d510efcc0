// The stretch of a session's stored messages that the page has loaded. It has no gap, and reaches
// to the newest message unless it was opened at an older one.

/** @import {Message} from "./protocol.js" */
import { connection } from "./connection.js";
import { addHtml } from "./markdown.js";

export const PAGE_MESSAGES = 60;
/** So many messages always fit one answer, which the gateway would otherwise cut at its older end. */
const NEWER_MESSAGES = 40;
/** At four bytes a character, this still fits the size at which history gives a placeholder. */
const MAX_CHARS = 30_000;
/** The most of one message that the gateway gives. */
export const WHOLE_CHARS = 2_000_000;

/** @type {Record<string, string | undefined>} */
const UNAVAILABLE = {
  not_found: "This message is no longer in the conversation: it was deleted, or is on another branch.",
  not_visible: "This message has nothing that can be shown.",
  oversized: "This message is too large for the gateway to send.",
};

/**
 * @param {string} sessionKey
 * @param {string} messageId
 * @returns {Promise<Message>}
 */
export async function wholeMessage(sessionKey, messageId) {
  const result = await connection.request("chat.message.get", { sessionKey, messageId, maxChars: WHOLE_CHARS });
  if (!result.ok) throw new Error(UNAVAILABLE[result.unavailableReason] ?? "This message cannot be read.");
  return result.message;
}

/**
 * @param {string} sessionKey
 * @param {object} params
 */
export function readHistory(sessionKey, params) {
  return connection.request("chat.history", { sessionKey, maxChars: MAX_CHARS, ...params });
}

export class History {
  /** Oldest first. @type {Message[]} */
  messages = [];
  hasOlder = false;
  hasNewer = false;
  /** The runs whose text has been on screen whole, and so is not cut once stored. @type {Set<string>} */
  watchedRuns = new Set();

  #key;
  /** @type {string | undefined} */
  #sessionId;
  /** @type {string | undefined} */
  #cursor;
  #acrossResets = false;
  #loadingOlder = false;
  /** While there are newer messages, how far the stretch reaches. Hidden entries count too. */
  #lastSeq = 0;
  /** What the next update reads in place of the news. @type {{messageId: string} | "newer" | "latest" | undefined} */
  wanted;

  /** @param {string} key */
  constructor(key) {
    this.#key = key;
  }

  /** Whether it starts at a reset, before which something was said. */
  get startsAtReset() {
    const first = this.messages[0]?.__openclaw;
    return !this.#acrossResets && first?.kind === "reset" && first.seq > 1;
  }

  /**
   * Reads what is new or wanted. Nothing changes before `apply`, so that the caller can change its
   * own state in the same frame. Only one update may run at a time.
   * @returns {Promise<{result: any, apply: () => void}>}
   */
  async update() {
    const { wanted } = this;
    const update =
      (typeof wanted === "object" && (await this.#readAround(wanted.messageId))) ||
      (wanted === "newer" && this.hasNewer && (await this.#readNewer())) ||
      (wanted !== "latest" && (await this.#readNews())) ||
      (await this.#replaceWith(await this.#read({ limit: PAGE_MESSAGES }), false));
    const apply = () => {
      update.apply();
      if (this.wanted === wanted) this.wanted = undefined;
      this.#cursor = update.result.deltaCursor;
      this.#sessionId = update.result.sessionInfo.sessionId;
    };
    return { result: update.result, apply };
  }

  async loadOlder() {
    const [oldest] = this.messages;
    if (this.#loadingOlder || !this.hasOlder || !oldest || !connection.online) return false;
    this.#loadingOlder = true;
    try {
      const beforeSeq = oldest.__openclaw.seq;
      const page = await this.#read({ limit: PAGE_MESSAGES, beforeSeq, acrossResets: this.#acrossResets });
      const messages = await this.#prepare(page.messages);
      if (this.messages[0] !== oldest || page.sessionId !== this.#sessionId) return false;
      this.messages = [...messages, ...this.messages];
      this.hasOlder = page.hasMore && messages.length > 0;
      return true;
    } finally {
      this.#loadingOlder = false;
    }
  }

  crossResets() {
    this.#acrossResets = this.hasOlder = true;
  }

  /** @param {string} messageId */
  async #readAround(messageId) {
    const page = await this.#read({ limit: PAGE_MESSAGES, messageId, acrossResets: true });
    /** @type {Message[]} */
    const messages = page.messages;
    const index = messages.findIndex(({ __openclaw: meta }) => meta.id === messageId && meta.truncated);
    if (index >= 0) messages[index] = await wholeMessage(this.#key, messageId);
    return messages.length > 0 && this.#replaceWith(page, true);
  }

  async #readNewer() {
    const lastSeq = this.#lastSeq + NEWER_MESSAGES;
    const result = await this.#read({ limit: NEWER_MESSAGES, beforeSeq: lastSeq + 1, acrossResets: true });
    if (result.sessionId !== this.#sessionId) return false;
    /** @type {Message[]} */
    const page = result.messages;
    const messages = await this.#prepare(page.filter((message) => message.__openclaw.seq > this.#lastSeq));
    const apply = () => {
      this.messages = this.messages.concat(messages);
      [this.hasNewer, this.#lastSeq] = [result.offset > 0, lastSeq];
    };
    return { result, apply };
  }

  async #readNews() {
    const result = this.#cursor && (await this.#read({ cursor: this.#cursor }));
    if (result?.kind !== "delta") return false;
    /** @type {{message: Message}[]} */
    const items = this.hasNewer ? [] : result.messages;
    const messages = await this.#prepare(items.map(({ message }) => message));
    return { result, apply: () => void (this.messages = this.messages.concat(messages)) };
  }

  /**
   * @param {any} result
   * @param {boolean} acrossResets
   */
  async #replaceWith(result, acrossResets) {
    const messages = await this.#prepare(result.messages);
    const apply = () => {
      this.messages = messages;
      [this.hasOlder, this.hasNewer] = [result.hasMore, result.offset > 0];
      this.#lastSeq = messages.at(-1)?.__openclaw.seq ?? 0;
      this.#acrossResets = acrossResets;
    };
    return { result, apply };
  }

  /** @param {Message[]} page */
  async #prepare(page) {
    const messages = await Promise.all(
      page.map((message) => {
        const { id, truncated, runId = "" } = message.__openclaw;
        const wasWatched = message.role === "assistant" && this.watchedRuns.has(runId);
        return truncated && wasWatched ? wholeMessage(this.#key, id).catch(() => message) : message;
      }),
    );
    await addHtml(messages);
    return messages;
  }

  /** @param {object} params */
  #read(params) {
    return readHistory(this.#key, params);
  }
}
