// The range of a session's stored messages that the page has loaded. It has no gap, and ends at the
// newest message unless it was opened at an older one.

/** @import {HistoryPage, HistoryPageOrDelta, Message, Params} from "./protocol.js" */
import { connection } from "./connection.js";
import { addHtml } from "./markdown.js";

/** @typedef {Omit<Params<"chat.history">, "sessionKey" | "cursor">} PageParams */

export const PAGE_MESSAGES = 60;
/** This many messages always fit one response. From a larger one the gateway could drop the oldest. */
const NEWER_MESSAGES = 40;
/** Even at four bytes a character, this is below the size at which history gives only a placeholder. */
const MAX_CHARS = 30_000;
/** The most characters that `chat.message.get` returns. */
export const FULL_MESSAGE_CHARS = 2_000_000;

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
export async function fullMessage(sessionKey, messageId) {
  const result = await connection.request("chat.message.get", { sessionKey, messageId, maxChars: FULL_MESSAGE_CHARS });
  if (!result.message) throw new Error(UNAVAILABLE[result.unavailableReason ?? ""] ?? "This message cannot be read.");
  return result.message;
}

/**
 * @param {string} sessionKey
 * @param {PageParams} params
 */
export function readHistory(sessionKey, params) {
  const answer = connection.request("chat.history", { sessionKey, maxChars: MAX_CHARS, ...params });
  // Without a cursor, the answer is always a page.
  return /** @type {Promise<HistoryPage>} */ (answer);
}

export class History {
  /** Oldest first. @type {Message[]} */
  messages = [];
  hasOlder = false;
  hasNewer = false;
  /**
   * The runs that the user watched stream. Their replies are loaded in full, so that they do not shrink.
   * @type {Set<string>}
   */
  watchedRuns = new Set();

  #key;
  /** @type {string | undefined} */
  #sessionId;
  /** @type {string | undefined} */
  #cursor;
  #acrossResets = false;
  #loadingOlder = false;
  /** The `seq` at which the range ends, while there are newer messages. Hidden entries count too. */
  #lastSeq = 0;
  /**
   * What the next update reads instead of the changes since the cursor.
   * @type {{messageId: string} | "newer" | "latest" | undefined}
   */
  requested;

  /** @param {string} key */
  constructor(key) {
    this.#key = key;
  }

  /** Whether the range starts at a reset that has messages before it. */
  get startsAtReset() {
    const first = this.messages[0]?.__openclaw;
    return !this.#acrossResets && first?.kind === "reset" && first.seq > 1;
  }

  /**
   * Reads the `requested` page, or else what is new. Nothing changes before `apply`, so that the caller can change its
   * own state in the same frame. Only one update may run at a time.
   * @returns {Promise<{result: HistoryPageOrDelta, apply: () => void}>}
   */
  async update() {
    const { requested } = this;
    const update =
      (typeof requested === "object" && (await this.#readAround(requested.messageId))) ||
      (requested === "newer" && this.hasNewer && (await this.#readNewer())) ||
      (requested !== "latest" && (await this.#readSinceCursor())) ||
      (await this.#replaceWith(await this.#read({ limit: PAGE_MESSAGES }), false));
    const apply = () => {
      update.apply();
      if (this.requested === requested) this.requested = undefined;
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
    const { messages } = page;
    const index = messages.findIndex(({ __openclaw: meta }) => meta.id === messageId && meta.truncated);
    if (index >= 0) messages[index] = await fullMessage(this.#key, messageId);
    return messages.length > 0 && this.#replaceWith(page, true);
  }

  async #readNewer() {
    const lastSeq = this.#lastSeq + NEWER_MESSAGES;
    const result = await this.#read({ limit: NEWER_MESSAGES, beforeSeq: lastSeq + 1, acrossResets: true });
    if (result.sessionId !== this.#sessionId) return false;
    const page = result.messages;
    const messages = await this.#prepare(page.filter((message) => message.__openclaw.seq > this.#lastSeq));
    const apply = () => {
      this.messages = this.messages.concat(messages);
      [this.hasNewer, this.#lastSeq] = [Boolean(result.offset), lastSeq];
    };
    return { result, apply };
  }

  async #readSinceCursor() {
    if (!this.#cursor) return false;
    const params = { sessionKey: this.#key, maxChars: MAX_CHARS, cursor: this.#cursor };
    const result = await connection.request("chat.history", params);
    // Only a delta has both.
    if (!("kind" in result && "messages" in result)) return false;
    const items = this.hasNewer ? [] : result.messages;
    const messages = await this.#prepare(items.map(({ message }) => message));
    return { result, apply: () => void (this.messages = this.messages.concat(messages)) };
  }

  /**
   * @param {HistoryPage} result
   * @param {boolean} acrossResets
   */
  async #replaceWith(result, acrossResets) {
    const messages = await this.#prepare(result.messages);
    const apply = () => {
      this.messages = messages;
      [this.hasOlder, this.hasNewer] = [result.hasMore, Boolean(result.offset)];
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
        return truncated && wasWatched ? fullMessage(this.#key, id).catch(() => message) : message;
      }),
    );
    await addHtml(messages);
    return messages;
  }

  /** @param {PageParams} params */
  #read(params) {
    return readHistory(this.#key, params);
  }
}
