// The panel that shows the full text of a message that `chat.history` truncated.

/** @import {Message} from "../state/protocol.js" */
import { app } from "../state/app.js";
import { FULL_MESSAGE_CHARS, fullMessage } from "../state/history.js";
import { addHtml } from "../state/markdown.js";
import { callsOf, outputOf, textOf } from "../state/protocol.js";
import { copy } from "../view/clipboard.js";
import { button, h } from "../view/dom.js";
import { messageBody } from "../view/markdown.js";
import { openPanel } from "./panel.js";

/** @param {string} messageId */
export function openReader(messageId) {
  return openPanel("Whole message", async () => {
    const message = await fullMessage(app.key, messageId);
    await addHtml([message]);
    const isOutput = message.role === "toolResult";
    const text = isOutput ? outputOf(message) : textOf(message);
    return [
      h("div", { class: "buttons" }, button({ label: "Copy", icon: "copy", run: () => copy(text) })),
      isOutput ? h("pre", {}, text) : messageBody(message),
      ...callsOf(message).map((call) => h("pre", {}, `${call.name} ${JSON.stringify(call.arguments, null, 2)}`)),
      message.__openclaw.truncated &&
        h("p", { class: "notice" }, `Only the first ${FULL_MESSAGE_CHARS.toLocaleString()} characters can be shown.`),
    ];
  });
}

/** @param {Message} message */
export function readFullButton(message) {
  const opener = button({
    label: "Read the whole message",
    needs: "read",
    run: () => openReader(message.__openclaw.id),
  });
  return h("p", { class: "cut" }, h("span", { class: "hint" }, "Cut short here."), opener);
}
