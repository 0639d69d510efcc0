// Sending an earlier message again, with its files: edited, for another answer, or after a failure.

/** @import {Message, Result} from "../state/protocol.js" */
/** @import {Action} from "./dom.js" */
import { app } from "../state/app.js";
import { connection } from "../state/connection.js";
import { moveDraft } from "../state/drafts.js";
import { outbox } from "../state/outbox.js";
import { Upload } from "../state/uploads.js";
import { ask, field } from "./dialog.js";
import { h } from "./dom.js";
import { fullText } from "./message-actions.js";

/**
 * @param {Message} message
 * @returns {Action}
 */
export function editAction(message) {
  return { label: "Edit", icon: "edit", needs: "write", run: () => edit(message) };
}

/**
 * @param {Message} question
 * @returns {Action}
 */
export function regenerateAction(question) {
  const run = async () => resend(question, await fullText(question), "sessions.fork");
  return { label: "Regenerate", icon: "reset", needs: "write", run };
}

/**
 * @param {Message} question
 * @returns {Action}
 */
export function retryAction(question) {
  const run = async () => resend(question, await fullText(question), undefined);
  return { label: "Retry", icon: "reset", style: "retry", needs: "write", run };
}

/** @param {Message} message */
async function edit(message) {
  const hasFiles = Boolean(message.__openclaw.media?.length);
  const editor = h("textarea", { rows: "6", dir: "auto", required: hasFiles ? undefined : "" });
  editor.value = await fullText(message);
  const outcome = connection.mayManage(app.conversation.info)
    ? "The conversation starts again from here. What follows now is kept under Branches."
    : "The conversation goes on from here in a new session. This one stays as it is.";
  const run = async () => {
    if (!editor.value.trim() && !hasFiles) throw new Error("The message is empty.");
    await resend(message, editor.value, "sessions.fork");
  };
  ask({
    title: "Edit message",
    body: [field("Your message", editor), h("p", { class: "hint" }, outcome)],
    confirm: "Send",
    run,
  });
}

/**
 * Rewinds the session to `message`, and sends `text` in its place. A user who may not rewind
 * sends it in a fork or, without `fallback`, at the end of this session.
 * @param {Message} message
 * @param {string} text
 * @param {"sessions.fork" | undefined} fallback
 */
async function resend(message, text, fallback) {
  const { id: entryId, replyToId, media = [] } = message.__openclaw;
  const { key, info } = app.conversation;
  const method = connection.mayManage(info) ? "sessions.rewind" : fallback;
  /** @type {Partial<Result<"sessions.fork">>} */
  const { sessionKey = key } = method ? await connection.request(method, { sessionKey: key, entryId }) : {};
  const formerLeafId = method === "sessions.rewind" ? info.activeLeafEntryId : undefined;
  outbox.add({ sessionKey, message: text, replyToId }, media.map(Upload.of), { formerLeafId });
  moveDraft(key, sessionKey);
  if (app.key === key) app.open(sessionKey);
}
