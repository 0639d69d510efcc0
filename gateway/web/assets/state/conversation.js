// One session as the gateway has it. Stored messages come only from `chat.history`: an event only
// triggers a read of what is new. So a lost or repeated event cannot hide or duplicate a message.

/** @import {BackgroundRun, PendingInput, Session} from "./protocol.js" */
import { connection } from "./connection.js";
import { History, PAGE_MESSAGES, readHistory } from "./history.js";
import { outbox } from "./outbox.js";
import { textOf } from "./protocol.js";
import { coalesced } from "./signals.js";

const RETRY_MS = 2000;
const ANSWER_SEPARATOR = "\n\n";

export class Conversation {
  /** The text so far of each run that is not known to be stored. @type {Map<string, string>} */
  live = new Map();
  /** @type {PendingInput[]} */
  queued = [];
  /** @type {BackgroundRun[]} */
  background = [];
  loaded = false;
  wasDeleted = false;
  compacting = false;
  /** Why history cannot be read. */
  problem = "";

  /** The runs that have had a delta since history was last requested. */
  #streamed = new Set();
  /** Each run's text from this connection's deltas alone. History may have newer text. @type {Map<string, string>} */
  #deltaText = new Map();
  #subscribed = false;
  #closed = false;
  #onChange;

  /**
   * @param {string} key
   * @param {() => void} onChange
   */
  constructor(key, onChange) {
    this.key = key;
    /** @type {Session} */
    this.info = { key };
    this.history = new History(key);
    this.#onChange = onChange;
  }

  get messages() {
    return this.history.messages;
  }

  /** The user's message of a run, waiting or stored. @param {string} runId */
  messageOf(runId) {
    return (
      this.queued.find((input) => input.runId === runId)?.message ??
      this.messages.find((message) => message.idempotencyKey === `${runId}:user`)
    );
  }

  /** @param {string | undefined} runId */
  mayStop(runId) {
    return connection.allows("write") && (this.info.stoppableRunIds ?? []).some((stoppable) => stoppable === runId);
  }

  get busy() {
    return this.live.size > 0 || (this.info.activeRunIds?.length ?? 0) > this.background.length;
  }

  /** The run that is now taking the session's turn. It may be a compaction, which has no text. */
  get turnId() {
    const others = [...this.queued, ...this.background].map(({ runId }) => runId);
    return [...this.live.keys()].at(-1) ?? this.info.activeRunIds?.find((runId) => !others.includes(runId));
  }

  /** Call it on each new connection. */
  follow() {
    this.#subscribed = this.compacting = false;
    this.#deltaText.clear();
    this.sync();
  }

  close() {
    this.#closed = true;
    connection.request("sessions.messages.unsubscribe", { key: this.key }).catch(() => {});
  }

  /**
   * @param {string} event
   * @param {any} payload
   */
  onEvent(event, payload) {
    if (event === "agent") return;
    if (event === "session.operation") this.compacting = payload.phase === "start";
    if (payload.state === "delta") {
      const text = (payload.replace ? "" : (this.#deltaText.get(payload.runId) ?? "")) + payload.deltaText;
      this.#deltaText.set(payload.runId, text);
      this.live.set(payload.runId, text);
      this.#streamed.add(payload.runId);
      this.history.watchedRuns.add(payload.runId);
      this.#onChange();
      return;
    }
    if (event === "chat") this.#deltaText.delete(payload.runId);
    this.sync();
  }

  sync = coalesced(async () => {
    if (this.#closed || !connection.online) return;
    try {
      await this.#catchUp();
      this.problem = "";
    } catch (error) {
      if (!connection.online) return;
      this.problem = /** @type {Error} */ (error).message;
      setTimeout(this.sync, RETRY_MS);
    }
    this.#onChange();
  });

  async loadOlder() {
    if (await this.history.loadOlder()) this.#onChange();
  }

  /** @param {History["requested"]} requested */
  load(requested) {
    if (requested === "newer" && this.history.requested) return;
    this.history.requested = requested;
    this.sync();
  }

  showEarlier() {
    this.history.crossResets();
    return this.loadOlder();
  }

  /**
   * The part of a run's live text that no stored message shows yet.
   * @param {string} runId
   */
  unstoredText(runId) {
    let text = this.live.get(runId) ?? "";
    for (const message of this.messages.slice(-PAGE_MESSAGES)) {
      if (message.role !== "assistant" || message.__openclaw.runId !== runId) continue;
      const stored = textOf(message);
      if (stored.startsWith(text.trimEnd())) return "";
      if (text.startsWith(stored + ANSWER_SEPARATOR)) text = text.slice(stored.length + ANSWER_SEPARATOR.length);
    }
    return text;
  }

  async #catchUp() {
    if (!this.#subscribed) await connection.request("sessions.messages.subscribe", { key: this.key });
    this.#subscribed = true;
    const earlierRuns = [...this.live.keys()];
    const accepted = outbox.of(this.key).filter((item) => item.accepted);
    this.#streamed.clear();

    const { result, apply } = await this.history.update();
    const listed = "backgroundRuns" in result ? result.backgroundRuns : undefined;
    const background = listed ?? (await this.#backgroundRuns(result));

    apply();
    this.wasDeleted = !result.sessionInfo.sessionId && (this.wasDeleted || this.info.sessionId !== undefined);
    this.info = result.sessionInfo;
    this.queued = result.pendingInputs.items;
    this.background = background;
    this.loaded = true;

    const running = result.inFlightRun;
    for (const runId of earlierRuns) if (runId !== running?.runId) this.live.delete(runId);
    if (running) this.history.watchedRuns.add(running.runId);
    if (running && !this.#streamed.has(running.runId)) {
      this.live.set(running.runId, running.text || (this.live.get(running.runId) ?? ""));
    }
    for (const { id, uploads } of outbox.of(this.key)) {
      const media = this.messageOf(id)?.__openclaw.media ?? [];
      uploads.forEach((upload, index) => upload.noteStoredAs(media[index]));
    }
    // History was read after these were acknowledged, so it includes them and the outbox can drop them.
    for (const item of accepted) outbox.remove(item);
  }

  /**
   * A history delta has only the ids of open runs, so an unknown id needs another request for its title.
   * @param {{sessionInfo: Session, inFlightRun?: {runId: string}, pendingInputs: {items: PendingInput[]}}} delta
   */
  async #backgroundRuns({ sessionInfo, inFlightRun, pendingInputs }) {
    const open = sessionInfo.activeRunIds ?? [];
    const known = [inFlightRun, ...pendingInputs.items, ...this.background].map((run) => run?.runId);
    /** @type {BackgroundRun[]} */
    const runs = open.every((runId) => known.includes(runId))
      ? this.background
      : ((await readHistory(this.key, { limit: 1 })).backgroundRuns ?? []);
    return runs.filter(({ runId }) => open.includes(runId));
  }
}
