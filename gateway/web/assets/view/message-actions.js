// What the user can do with a message or a run.

/** @import {Message} from "../state/protocol.js" */
/** @import {ReplyTarget} from "../state/drafts.js" */
/** @import {Outgoing} from "../state/outbox.js" */
/** @import {Action} from "./dom.js" */
import { wholeMessage } from "../panels/reader.js";
import { app } from "../state/app.js";
import { connection } from "../state/connection.js";
import { draftOf, editDraft } from "../state/drafts.js";
import { outbox } from "../state/outbox.js";
import { textOf } from "../state/protocol.js";
import { fetchUpload } from "../state/uploads.js";
import { copy } from "./clipboard.js";
import { ask, field } from "./dialog.js";
import { byId, h } from "./dom.js";
import { shorten } from "./format.js";

const QUOTED_CHARS = 500;

export function focusComposer() {
  byId("message", HTMLTextAreaElement).focus();
}

/** @param {Message} message */
async function wholeText(message) {
  return textOf(message.__openclaw.truncated ? await wholeMessage(message.__openclaw.id) : message);
}

/**
 * @param {Message} message
 * @returns {Action}
 */
export function copyAction(message) {
  return { label: "Copy", icon: "copy", run: async () => copy(await wholeText(message)) };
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
 * @param {string | undefined} runId Without one, whatever holds the session's turn.
 * @param {string} label
 * @returns {Action}
 */
export function abortAction(runId, label) {
  const params = runId ? { runId } : { preserveSideRuns: true };
  return { label, needs: "write", run: () => connection.request("chat.abort", { sessionKey: app.key, ...params }) };
}

/**
 * Moves a message that was not taken back into the draft.
 * @param {Outgoing} item
 * @returns {Action}
 */
export function takeBackAction(item) {
  const run = () => {
    const { text, uploads } = draftOf(app.key);
    editDraft(app.key, {
      text: [item.send.message, text].filter(Boolean).join("\n\n"),
      uploads: [...item.send.attachments, ...uploads],
    });
    outbox.remove(item);
    focusComposer();
  };
  return { label: "Edit", style: "quiet", run };
}

/**
 * @param {Message} message
 * @returns {Action}
 */
export function editAction(message) {
  return { label: "Edit", icon: "edit", needs: "write", run: () => edit(message) };
}

/** Only its owner may rewind a session. Anyone else carries on in a copy of it. @param {Message} message */
async function edit(message) {
  const { id: entryId, replyToId, media = [] } = message.__openclaw;
  const { key } = app;
  const canRewind = connection.mayManage(app.conversation.info);
  const editor = h("textarea", { rows: "6", dir: "auto", required: media.length > 0 ? undefined : "" });
  editor.value = await wholeText(message);
  const outcome = canRewind
    ? "The conversation starts again from here. What follows now is kept under Branches."
    : "The conversation goes on from here in a new session. This one stays as it is.";
  const run = async () => {
    if (!editor.value.trim() && media.length === 0) throw new Error("The message is empty.");
    const attachments = await Promise.all(media.map(fetchUpload));
    const { sessionKey = key } = await connection.request(canRewind ? "sessions.rewind" : "sessions.fork", {
      sessionKey: key,
      entryId,
    });
    outbox.add({ sessionKey, message: editor.value, replyToId, attachments });
    app.open(sessionKey);
  };
  ask({
    title: "Edit message",
    body: [field("Your message", editor), h("p", { class: "hint" }, outcome)],
    confirm: "Send",
    run,
  });
}
