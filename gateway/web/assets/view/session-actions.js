// What the user can do with a session.

/** @import {Params, Session} from "../state/protocol.js" */
/** @import {Action} from "./dom.js" */
import { openCheckpoints } from "../panels/checkpoints.js";
import { app, mainKeyOf, titleOf } from "../state/app.js";
import { connection } from "../state/connection.js";
import { draftOf, editDraft, EMPTY_DRAFT, hasDraft, moveDraft } from "../state/drafts.js";
import { sessionAsMarkdown } from "../state/export.js";
import { outbox } from "../state/outbox.js";
import { newId } from "../state/protocol.js";
import { ask, field } from "./dialog.js";
import { h } from "./dom.js";
import { returnToDraft } from "./message-actions.js";
import { saveFile } from "./save-file.js";
import { toast } from "./toast.js";

const newKey = () => `agent:${app.agentId}:${newId()}`;

/** Only opens a new key. The gateway stores the session when its first message is sent. */
export function newSession() {
  app.open(newKey());
}

/**
 * @param {Session} session
 * @returns {Action[]}
 */
export function sessionActions(session) {
  const { key, sessionId, pinned } = session;
  const isMain = key === mainKeyOf(app.agentId);
  const mayManage = connection.mayManage(session);
  /** @type {(Action | false)[]} */
  const actions = sessionId
    ? [
        { label: "Rename", icon: "edit", needs: "write", run: () => rename(session) },
        !isMain && {
          label: pinned ? "Unpin" : "Pin",
          icon: "pin",
          needs: "write",
          run: () => patch(key, { pinned: !pinned }),
        },
        { label: "Export as Markdown", icon: "download", needs: "read", run: () => exportSession(session) },
        mayManage && !isMain && archiveAction(session),
        mayManage && { label: "Reset", icon: "reset", needs: "write", run: () => reset(session) },
        mayManage &&
          !isMain && { label: "Delete", icon: "trash", needs: "write", style: "danger", run: () => remove(session) },
      ]
    : [hasDraft(key) && { label: "Discard the draft", icon: "trash", style: "danger", run: () => discardDraft(key) }];
  return actions.filter((action) => action !== false);
}

/**
 * @param {Session} session
 * @returns {Action}
 */
export function archiveAction({ key, archived }) {
  const run = async () => {
    await patch(key, { archived: !archived });
    toast(archived ? "Back in the list" : "Archived");
  };
  return { label: archived ? "Unarchive" : "Archive", icon: "archive", needs: "write", run };
}

/** @returns {Action[]} */
export function openSessionActions() {
  return [
    { label: "Checkpoints", icon: "layers", needs: "read", run: () => openCheckpoints() },
    { label: "Inject a message", icon: "inject", needs: "admin", run: inject },
    ...sessionActions(app.conversation.info),
  ];
}

/**
 * @param {string} key
 * @param {Omit<Params<"sessions.patch">, "key">} change
 */
function patch(key, change) {
  return connection.request("sessions.patch", { key, ...change });
}

/** @param {string} key */
function discardDraft(key) {
  for (const upload of draftOf(key).uploads) upload.discard();
  editDraft(key, EMPTY_DRAFT);
}

/** @param {Session} session */
async function exportSession(session) {
  const title = titleOf(session);
  const names = { title, agentName: app.agentName, userName: connection.identity?.name ?? "You" };
  saveFile(new Blob([await sessionAsMarkdown(session.key, names)]), `${title}.md`);
}

/** @param {Session} session */
function rename(session) {
  const name = h("input", { value: titleOf(session), maxlength: "512" });
  const run = () => patch(session.key, { label: name.value.trim() || null });
  ask({ title: "Rename session", body: [field("Name", name)], confirm: "Rename", run });
  name.select();
}

/** @param {Session} session */
function reset(session) {
  const warning = `“${titleOf(session)}” starts afresh. Anything running stops, and the model no longer sees what was said. You can still read it.`;
  const run = () => connection.request("sessions.reset", { key: session.key });
  ask({ title: "Reset this session?", body: [h("p", {}, warning)], confirm: "Reset", isDestructive: true, run });
}

/** @param {Session} session */
function remove(session) {
  const { key } = session;
  const run = async () => {
    await connection.request("sessions.delete", { key });
    for (const item of outbox.of(key)) if (!item.accepted) returnToDraft(item);
    const next = hasDraft(key) ? newKey() : mainKeyOf(app.agentId);
    if (hasDraft(key)) moveDraft(key, next);
    if (key === app.key) app.open(next);
  };
  const warning = `“${titleOf(session)}” and all its messages are deleted for good.`;
  ask({ title: "Delete this session?", body: [h("p", {}, warning)], confirm: "Delete", isDestructive: true, run });
}

function inject() {
  const target = { sessionKey: app.key, idempotencyKey: newId() };
  const text = h("textarea", { rows: "4", required: "", dir: "auto" });
  const form = h(
    "select",
    {},
    h("option", { value: "note" }, "Assistant note, which starts no reply"),
    h("option", { value: "system" }, "System message, which the model answers"),
    h("option", { value: "user" }, "User message, which the model answers"),
  );
  const run = async () => {
    if (!app.conversation.info.sessionId) await patch(target.sessionKey, { model: draftOf(target.sessionKey).model });
    const content =
      form.value === "note" ? { message: text.value } : { content: text.value, asSystem: form.value === "system" };
    await connection.request("chat.inject", { ...target, ...content });
  };
  ask({ title: "Inject a message", body: [field("Text", text), field("Inject as", form)], confirm: "Inject", run });
}
