// Reads the whole of a message that history gives cut.

/** @import {Message} from "../state/protocol.js" */
import { app } from "../state/app.js";
import { connection } from "../state/connection.js";
import { addHtml } from "../state/markdown.js";
import { callsOf, textOf } from "../state/protocol.js";
import { copy } from "../view/clipboard.js";
import { button, h } from "../view/dom.js";
import { messageBody } from "../view/markdown.js";
import { openPanel } from "./panel.js";

/** The most that the gateway gives. */
const MAX_CHARS = 2_000_000;

/** @type {Record<string, string | undefined>} */
const REASONS = {
  not_found: "This message is no longer in the conversation: it was deleted, or is on another branch.",
  not_visible: "This message has nothing that can be shown.",
  oversized: "This message is too large for the gateway to send.",
};

/**
 * @param {string} messageId
 * @returns {Promise<Message>}
 */
export async function wholeMessage(messageId) {
  const result = await connection.request("chat.message.get", { sessionKey: app.key, messageId, maxChars: MAX_CHARS });
  if (!result.ok) throw new Error(REASONS[result.unavailableReason] ?? "This message cannot be read.");
  return result.message;
}

/** @param {string} messageId */
export function openReader(messageId) {
  return openPanel("Whole message", async () => {
    const message = await wholeMessage(messageId);
    await addHtml([message]);
    return [
      h("div", { class: "buttons" }, button({ label: "Copy", icon: "copy", run: () => copy(textOf(message)) })),
      message.role === "toolResult" ? h("pre", {}, textOf(message)) : messageBody(message),
      ...callsOf(message).map((call) => h("pre", {}, `${call.name} ${JSON.stringify(call.arguments, null, 2)}`)),
      message.__openclaw.truncated &&
        h("p", { class: "notice" }, `Only the first ${MAX_CHARS.toLocaleString()} characters can be shown.`),
    ];
  });
}

/** @param {Message} message */
export function readWholeButton(message) {
  const opener = button({
    label: "Read the whole message",
    needs: "read",
    run: () => openReader(message.__openclaw.id),
  });
  return h("p", { class: "cut" }, h("span", { class: "hint" }, "Cut short here."), opener);
}
