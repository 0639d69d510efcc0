// The message box.

import { app } from "../state/app.js";
import { connection } from "../state/connection.js";
import { draftChanged, draftOf, editDraft, EMPTY_DRAFT, hasDraft } from "../state/drafts.js";
import { outbox } from "../state/outbox.js";
import { Upload } from "../state/uploads.js";
import { drawCommands, handleCommandKey } from "./commands.js";
import { byId, isSendKey, isTouchScreen } from "./dom.js";
import { cancelReply, drawExtras } from "./draft-extras.js";
import { showingErrors, toast } from "./toast.js";
import { goToLatest } from "./transcript.js";

const form = byId("composer", HTMLFormElement);
const input = byId("message", HTMLTextAreaElement);
const picker = byId("files", HTMLInputElement);
const sendButton = byId("send", HTMLButtonElement);

function canSend() {
  const hasFailedUpload = draftOf(app.key).uploads.some(({ problem }) => problem);
  return connection.online && connection.allows("write") && hasDraft(app.key) && !hasFailedUpload;
}

function send() {
  if (!canSend()) return;
  const { text, replyTo, uploads, model } = draftOf(app.key);
  const quote = replyTo && !replyTo.id ? `${replyTo.text.replace(/^/gm, "> ")}\n\n` : "";
  const { sessionId } = app.conversation.info;
  const message = { sessionKey: app.key, sessionId, message: quote + text, replyToId: replyTo?.id };
  outbox.add(message, uploads, { model: sessionId ? undefined : model });
  editDraft(app.key, EMPTY_DRAFT);
  goToLatest();
  input.focus();
}

/** @param {File[]} files */
function attach(files) {
  if (!connection.allows("write")) return;
  for (const file of files)
    showingErrors(() => editDraft(app.key, { uploads: [...draftOf(app.key).uploads, Upload.start(file)] }));
}

function drawAccess() {
  input.disabled = !connection.allows("write");
  input.placeholder = input.disabled
    ? "You have read-only access"
    : connection.online
      ? `Message ${app.agentName}`
      : "Offline: your draft is kept";
  sendButton.disabled = !canSend();
}

function drawDraft() {
  const { text } = draftOf(app.key);
  if (input.value !== text) input.value = text;
  fitHeight();
  drawAccess();
  drawCommands();
  drawExtras();
}

function fitHeight() {
  // Holding the form's height meanwhile keeps the transcript from scrolling.
  form.style.minHeight = `${form.offsetHeight}px`;
  input.style.height = "auto";
  input.style.height = `${input.scrollHeight}px`;
  form.style.minHeight = "";
}

/**
 * @param {Event} event
 * @param {DataTransfer | null} transfer
 */
function takeFiles(event, transfer) {
  if (!transfer?.files.length) return;
  event.preventDefault();
  attach([...transfer.files]);
}

export function startComposer() {
  draftChanged.on(drawDraft);
  app.changed.on(drawAccess);
  app.changed.on(drawExtras);
  outbox.accepted.on(({ answer }) => {
    if (answer && "aborted" in answer && !answer.aborted) toast("Nothing of yours is running.");
  });
  app.opened.on(() => {
    drawDraft();
    if (!isTouchScreen()) input.focus();
  });
  addEventListener("resize", fitHeight);
  input.oninput = () => editDraft(app.key, { text: input.value });
  input.onkeydown = (event) => {
    if (event.isComposing || handleCommandKey(event)) return;
    if (event.key === "Escape" && draftOf(app.key).replyTo) cancelReply();
    if (!isSendKey(event)) return;
    event.preventDefault();
    send();
  };
  form.onsubmit = (event) => {
    event.preventDefault();
    send();
  };
  byId("attach", HTMLButtonElement).onclick = () => picker.click();
  picker.onchange = () => {
    attach([...(picker.files ?? [])]);
    picker.value = "";
    input.focus();
  };
  input.onpaste = (event) => {
    // An office program copies text together with a picture of it.
    if (!event.clipboardData?.types.includes("text/rtf")) takeFiles(event, event.clipboardData);
  };
  document.ondragover = (event) => {
    if (event.dataTransfer?.types.includes("Files")) event.preventDefault();
  };
  document.ondrop = (event) => takeFiles(event, event.dataTransfer);
}
