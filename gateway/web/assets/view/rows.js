// Which rows the transcript has for a conversation.

/** @import {Conversation} from "../state/conversation.js" */
/** @import {Message, ToolCall} from "../state/protocol.js" */
/** @import {Row} from "./dom.js" */
import { app } from "../state/app.js";
import { approvalsOf } from "../state/approvals.js";
import { connection } from "../state/connection.js";
import { outbox } from "../state/outbox.js";
import { backgroundRunOf, callsOf, textWithFileNames } from "../state/protocol.js";
import { uploadsVersion } from "./attachments.js";
import { h } from "./dom.js";
import { StreamingMarkdown } from "./markdown.js";
import { divider, liveMessage, missingReply, outgoingMessage, queuedMessage, storedMessage } from "./message.js";
import { errorText } from "./toast.js";
import { toolCard } from "./tool-card.js";

/** @type {Map<string, StreamingMarkdown>} */
const streaming = new Map();

/**
 * @param {Conversation} conversation
 * @param {Message[]} messages
 * @returns {Row[]}
 */
export function storedRows(conversation, messages) {
  /** @type {Row[]} */
  const rows = [];
  /** The latest call with each id, since models reuse them. @type {Map<string, {row: Row, call: ToolCall}>} */
  const unanswered = new Map();
  const turn = endedTurn(conversation);
  for (const message of messages) {
    const { id: key, kind, runId = "", truncated } = message.__openclaw;
    if (kind) {
      rows.push({ key, build: () => divider(message) });
    } else if (message.role === "toolResult") {
      const asked = unanswered.get(message.toolCallId ?? "");
      const isRunning = conversation.background.some((run) => run.runId === backgroundRunOf(message));
      const build = () => toolCard(asked?.row.key ?? key, { call: asked?.call, result: message, isRunning });
      const answered = { version: key + isRunning, build };
      if (asked) Object.assign(asked.row, answered);
      else rows.push({ key, ...answered });
    } else {
      const calls = callsOf(message);
      const question = message === turn?.reply ? turn.question : undefined;
      if (calls.length === 0 || truncated || textWithFileNames(message))
        rows.push({ key, version: app.agentName + Boolean(question), build: () => storedMessage(message, question) });
      const isRunning = conversation.live.has(runId);
      const isWaiting = approvalsOf(conversation.key).some(({ request }) => request.runId === runId);
      for (const [index, call] of calls.entries()) {
        const build = () => toolCard(row.key, { call, isRunning, isWaiting });
        /** @type {Row} */
        const row = { key: `${key}:${index}`, version: `${isRunning} ${isWaiting}`, build };
        unanswered.set(call.id, { row, call });
        rows.push(row);
      }
    }
  }
  return rows;
}

/**
 * The session's last turn, if it has ended.
 * @param {Conversation} conversation
 * @returns {{question?: Message, reply?: Message} | undefined} `question` is set only if this user wrote it.
 */
function endedTurn({ busy, history, key, messages }) {
  if (busy || history.hasNewer || outbox.of(key).some(({ refused }) => !refused)) return undefined;
  const start = messages.findLastIndex(({ role, __openclaw: meta }) => role === "user" || meta.kind === "reset");
  const [asked, last] = [messages[start], messages.at(-1)];
  const question = asked?.role === "user" && connection.isOwnMessage(asked) ? asked : undefined;
  if (last?.role === "user" || last?.role === "toolResult" || last?.stopReason === "toolUse") return { question };
  return last?.role === "assistant" && last.model !== "gateway-injected" ? { question, reply: last } : undefined;
}

/**
 * What follows the last stored message.
 * @param {Conversation} conversation
 * @returns {Row[]}
 */
export function unstoredRows(conversation) {
  const { key, messages, queued, problem, info } = conversation;
  const rows = liveRows(conversation);
  if (conversation.busy && rows.length === 0) {
    const activity = approvalsOf(key).length > 0 ? "Waiting for your answer…" : "Working…";
    const text = conversation.compacting ? "Compacting history…" : activity;
    rows.push({ key: "working", version: text, build: () => h("p", { class: "working" }, text) });
  }
  const turn = endedTurn(conversation);
  if (turn && !turn.reply) {
    const version = [info.activeLeafEntryId, info.status, Boolean(turn.question)].join();
    rows.push({ key: "ending", version, build: () => missingReply(info, turn.question) });
  }
  for (const input of queued) rows.push({ key: `queued:${input.runId}`, build: () => queuedMessage(input) });
  for (const item of outbox.of(key)) {
    if (conversation.messageOf(item.id)) continue;
    const version = item.problem + uploadsVersion(item.uploads);
    rows.push({ key: `outgoing:${item.id}`, version, build: () => outgoingMessage(item) });
  }
  if (problem)
    rows.push({
      key: "problem",
      version: problem,
      build: () => h("p", { class: "problem", role: "alert" }, errorText(problem)),
    });
  if (conversation.loaded && messages.length === 0 && rows.length === 0)
    rows.push({ key: "welcome", version: app.agentName, build: welcome });
  return rows;
}

/**
 * @param {Conversation} conversation
 * @returns {Row[]}
 */
function liveRows(conversation) {
  const rows = [];
  for (const runId of streaming.keys()) if (!conversation.live.has(runId)) streaming.delete(runId);
  for (const runId of conversation.live.keys()) {
    const text = conversation.unstoredText(runId);
    if (!text) {
      streaming.delete(runId);
      continue;
    }
    const markdown = streaming.get(runId) ?? new StreamingMarkdown();
    streaming.set(runId, markdown);
    markdown.show(text);
    rows.push({ key: `live:${runId}`, version: markdown, build: () => liveMessage(markdown) });
  }
  return rows;
}

function welcome() {
  const emoji = app.agent?.identity.emoji;
  const canWrite = connection.allows("write");
  return h(
    "div",
    { class: "welcome" },
    emoji ? h("span", { "aria-hidden": "true" }, emoji) : h("img", { src: "assets/icon.svg", alt: "" }),
    h("h2", {}, canWrite ? "What shall we work on?" : "No messages yet"),
    canWrite && h("p", { class: "hint" }, "Write a message, drop in a file, or type / for commands."),
  );
}
