// What the user can do with a message or a run.

/** @import {Message} from "../state/protocol.js" */
/** @import {ReplyTarget} from "../state/drafts.js" */
/** @import {Outgoing} from "../state/outbox.js" */
/** @import {Action} from "./dom.js" */
import { app } from "../state/app.js";
import { connection } from "../state/connection.js";
import { addToDraft, editDraft } from "../state/drafts.js";
import { fullMessage } from "../state/history.js";
import { outbox } from "../state/outbox.js";
import { textOf, textWithFileNames } from "../state/protocol.js";
import { copy } from "./clipboard.js";
import { focusComposer } from "./dom.js";
import { shorten } from "./format.js";

const QUOTED_CHARS = 500;

/** @param {Message} message */
export async function fullText(message) {
  return textOf(message.__openclaw.truncated ? await fullMessage(app.key, message.__openclaw.id) : message);
}

/**
 * @param {Message} message
 * @returns {Action}
 */
export function copyAction(message) {
  return {
    label: "Copy",
    icon: "copy",
    run: async () => copy((await fullText(message)) || textWithFileNames(message)),
  };
}

/**
 * @param {() => ReplyTarget} target
 * @returns {Action}
 */
export function replyAction(target) {
  const run = () => {
    const { id, text } = target();
    editDraft(app.key, { replyTo: { id, text: shorten(text, QUOTED_CHARS) } });
    focusComposer();
  };
  return { label: "Reply", icon: "reply", needs: "write", run };
}

/**
 * @param {string} runId
 * @param {string} label
 * @returns {Action}
 */
export function abortAction(runId, label) {
  return { label, needs: "write", run: () => connection.request("chat.abort", { sessionKey: app.key, runId }) };
}

/** Moves a message that is not sent back into its session's draft. @param {Outgoing} item */
export function returnToDraft(item) {
  outbox.remove(item);
  addToDraft(item.send.sessionKey, { text: item.send.message, uploads: item.uploads });
  if (item.model) editDraft(item.send.sessionKey, { model: item.model });
}

/**
 * @param {Outgoing} item
 * @returns {Action}
 */
export function returnToDraftAction(item) {
  const run = () => {
    returnToDraft(item);
    focusComposer();
  };
  return { label: "Edit", style: "quiet", run };
}
