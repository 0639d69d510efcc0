// A session's active branch as one Markdown document.

/** @import {HistoryPage, Media, Message} from "./protocol.js" */
import { readHistory, fullMessage } from "./history.js";
import { callsOf, handedFilesOf, outputOf, textOf } from "./protocol.js";

const PAGE_MESSAGES = 200;
const TIME = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
/** Matches plain text that a Markdown viewer would format, and which therefore goes in a code block. */
const MARKUP = /[\\`*_<[&|~$\n]|^\s*([-+#>=]|\d+[.)])|^\s/;

/**
 * @param {string} key
 * @param {{title: string, agentName: string, userName: string}} names
 */
export async function sessionAsMarkdown(key, { title, agentName, userName }) {
  /** @type {Record<string, string | undefined>} */
  const speakers = { user: userName, assistant: agentName };
  const sections = (await allMessages(key)).map((message) => {
    const { role, timestamp, toolName = "", __openclaw: meta } = message;
    if (meta.kind) return `*${meta.kind === "reset" ? "Session reset" : "History compacted"}*`;
    if (role === "toolResult") return `Result of ${escaped(toolName)}:\n\n${fenced(outputOf(message))}`;
    const speaker = meta.senderName ?? speakers[role] ?? "System";
    return [`## ${escaped(speaker)} · ${TIME.format(timestamp)}`, ...parts(message)].filter(Boolean).join("\n\n");
  });
  return `${[`# ${escaped(title)}`, ...sections].join("\n\n")}\n`;
}

/** @param {string} key */
async function allMessages(key) {
  /** @type {Message[]} */
  let messages = [];
  /** @type {HistoryPage | undefined} */
  let page;
  do {
    const { sessionId, nextOffset } = page ?? {};
    const beforeSeq = messages[0]?.__openclaw.seq;
    const start = beforeSeq && page?.messages.length ? { beforeSeq } : { offset: nextOffset };
    page = await readHistory(key, { limit: PAGE_MESSAGES, acrossResets: true, ...start });
    if (sessionId && sessionId !== page.sessionId) throw new Error("The session changed meanwhile. Try again.");
    messages = [...page.messages, ...messages];
  } while (page.hasMore);
  for (const [index, { __openclaw: meta }] of messages.entries())
    if (meta.truncated) messages[index] = await fullMessage(key, meta.id);
  return messages;
}

/** @param {Message} message */
function parts(message) {
  const { role, errorMessage, stopReason, __openclaw: meta } = message;
  const text = textOf(message);
  return [
    ...(meta.media ?? []).map(attached),
    text !== errorMessage && (role === "assistant" ? withFenceClosed(text) : MARKUP.test(text) ? fenced(text) : text),
    ...handedFilesOf(message).map(attached),
    ...callsOf(message).map(
      (call) => `Call of ${escaped(call.name)}:\n\n${fenced(JSON.stringify(call.arguments, null, 2), "json")}`,
    ),
    meta.truncated && "*Cut short here*",
    errorMessage && `*Failed:* ${escaped(errorMessage)}`,
    stopReason === "aborted" && "*Stopped*",
  ];
}

/** @param {Media} media */
function attached({ fileName }) {
  return `Attached: ${escaped(fileName ?? "a file")}`;
}

/** @param {string} text */
function escaped(text) {
  return text.replace(/\s+/g, " ").replace(/[\\`*_<>[\]#&|~$]/g, "\\$&");
}

/** @param {string} text */
function fenced(text, language = "text") {
  const longest = (text.match(/`+/g) ?? []).reduce((most, { length }) => Math.max(most, length), 2);
  const fence = "`".repeat(longest + 1);
  return `${fence}${language}\n${text}\n${fence}`;
}

/** Closes a code block that a reply left open, or it would include the rest of the export. @param {string} text */
function withFenceClosed(text) {
  let open = "";
  for (const [, fence = "", rest = ""] of text.matchAll(/^ {0,3}(`{3,}|~{3,})(.*)$/gm)) {
    if (!open && !rest.includes("`")) open = fence;
    else if (fence.startsWith(open) && !rest.trim()) open = "";
  }
  return open ? `${text}\n${open}` : text;
}
