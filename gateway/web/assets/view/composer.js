// The message box, with its reply target and files.

import { app } from "../state/app.js";
import { connection } from "../state/connection.js";
import { draftChanged, draftOf, editDraft } from "../state/drafts.js";
import { outbox } from "../state/outbox.js";
import { readUpload } from "../state/uploads.js";
import { uploadPreview } from "./attachments.js";
import { drawCommands, handleCommandKey } from "./commands.js";
import { byId, h, iconButton, isSendKey, isTouchScreen } from "./dom.js";
import { icon } from "./icons.js";
import { attempt } from "./toast.js";
import { goToLatest } from "./transcript.js";

const form = byId("composer", HTMLFormElement);
const input = byId("message", HTMLTextAreaElement);
const picker = byId("files", HTMLInputElement);
const sendButton = byId("send", HTMLButtonElement);
const extras = byId("extras", HTMLElement);

function canSend() {
  const { text, uploads } = draftOf(app.key);
  return connection.online && connection.allows("write") && (text.trim() !== "" || uploads.length > 0);
}

function send() {
  if (!canSend()) return;
  const { text, replyTo, uploads } = draftOf(app.key);
  const quote = replyTo && !replyTo.id ? `${replyTo.text.replace(/^/gm, "> ")}\n\n` : "";
  const { sessionId } = app.conversation.info;
  outbox.add({ sessionKey: app.key, sessionId, message: quote + text, replyToId: replyTo?.id, attachments: uploads });
  editDraft(app.key, { text: "", replyTo: undefined, uploads: [] });
  goToLatest();
  input.focus();
}

/** @param {File[]} files */
async function attach(files) {
  const { key } = app;
  if (!connection.allows("write")) return;
  for (const file of files) {
    await attempt(async () => {
      const upload = await readUpload(file);
      editDraft(key, { uploads: [...draftOf(key).uploads, upload] });
    });
  }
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

/** What `extras` shows, so that typing does not draw it again. @type {unknown[]} */
let drawnExtras = [];

function drawDraft() {
  const { text, replyTo, uploads } = draftOf(app.key);
  if (input.value !== text) input.value = text;
  fitHeight();
  drawAccess();
  drawCommands();
  if (drawnExtras[0] === replyTo && drawnExtras[1] === uploads) return;
  drawnExtras = [replyTo, uploads];
  const previews = uploads.map((upload) => {
    const run = () => editDraft(app.key, { uploads: uploads.filter((other) => other !== upload) });
    return h(
      "div",
      { class: "upload" },
      uploadPreview(upload),
      iconButton({ label: `Remove ${upload.fileName}`, icon: "close", run }),
    );
  });
  const cancel = iconButton({ label: "Cancel reply", icon: "close", run: cancelReply });
  extras.replaceChildren(
    ...(replyTo ? [h("div", { class: "replying" }, icon("reply"), h("span", {}, replyTo.text), cancel)] : []),
    ...previews,
  );
}

function fitHeight() {
  // Holding the form's height meanwhile keeps the transcript from scrolling.
  form.style.minHeight = `${form.offsetHeight}px`;
  input.style.height = "auto";
  input.style.height = `${input.scrollHeight}px`;
  form.style.minHeight = "";
}

function cancelReply() {
  editDraft(app.key, { replyTo: undefined });
  input.focus();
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
