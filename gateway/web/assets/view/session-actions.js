// What the user can do with a session.

/** @import {Session} from "../state/protocol.js" */
/** @import {Action} from "./dom.js" */
import { openCheckpoints } from "../panels/checkpoints.js";
import { app, mainKeyOf, titleOf } from "../state/app.js";
import { connection } from "../state/connection.js";
import { editDraft } from "../state/drafts.js";
import { outbox } from "../state/outbox.js";
import { newId } from "../state/protocol.js";
import { ask, field } from "./dialog.js";
import { h } from "./dom.js";

/** The gateway stores it with its first message, so an unused one leaves nothing behind. */
export function newSession() {
  app.open(`agent:${app.agentId}:${newId()}`);
}

/**
 * @param {Session} session
 * @returns {Action[]}
 */
export function sessionActions(session) {
  /** @type {Action[]} */
  const actions = [{ label: "Rename", icon: "edit", needs: "write", run: () => rename(session) }];
  if (!connection.mayManage(session)) return actions;
  actions.push({ label: "Reset", icon: "reset", needs: "write", run: () => reset(session) });
  if (session.key !== mainKeyOf(app.agentId))
    actions.push({ label: "Delete", icon: "trash", needs: "write", style: "danger", run: () => remove(session) });
  return actions;
}

/** @returns {Action[]} */
export function openSessionActions() {
  return [
    { label: "Checkpoints", icon: "layers", needs: "read", run: () => openCheckpoints() },
    { label: "Inject a message", icon: "inject", needs: "admin", run: inject },
    ...sessionActions(app.conversation.info),
  ];
}

/** @param {Session} session */
function rename(session) {
  const name = h("input", { value: titleOf(session), maxlength: "512" });
  const run = () => connection.request("sessions.patch", { key: session.key, label: name.value.trim() || null });
  ask({ title: "Rename session", body: [field("Name", name)], confirm: "Rename", run });
  name.select();
}

/** @param {Session} session */
function reset(session) {
  const warning = `“${titleOf(session)}” starts afresh. Anything running stops, and the model no longer sees what was said.`;
  const run = () => connection.request("sessions.reset", { key: session.key });
  ask({ title: "Reset this session?", body: [h("p", {}, warning)], confirm: "Reset", isDestructive: true, run });
}

/** @param {Session} session */
function remove(session) {
  const { key } = session;
  const run = async () => {
    await connection.request("sessions.delete", { key });
    editDraft(key, { text: "", replyTo: undefined, uploads: [] });
    for (const item of outbox.of(key)) outbox.remove(item);
    if (key === app.key) app.open(mainKeyOf(app.agentId));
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
    await app.conversation.ensureStored();
    const content =
      form.value === "note" ? { message: text.value } : { content: text.value, asSystem: form.value === "system" };
    await connection.request("chat.inject", { ...target, ...content });
  };
  ask({ title: "Inject a message", body: [field("Text", text), field("Inject as", form)], confirm: "Inject", run });
}
