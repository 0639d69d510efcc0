// What a draft has besides its text: the reply target, the files, and what is wrong with them.

/** @import {Model} from "../state/protocol.js" */
/** @import {Upload} from "../state/uploads.js" */
import { app } from "../state/app.js";
import { draftOf, editDraft } from "../state/drafts.js";
import { uploadPreview, uploadProblem, uploadsVersion } from "./attachments.js";
import { byId, focusComposer, h, iconButton } from "./dom.js";
import { icon } from "./icons.js";
import { errorText } from "./toast.js";

const extras = byId("extras", HTMLElement);
const PERCENT = new Intl.NumberFormat(undefined, {
  style: "percent",
  maximumSignificantDigits: 2,
  roundingMode: "floor",
});

/** The values last drawn, so that typing does not cause a redraw. @type {unknown[]} */
let drawn = [];

export function drawExtras() {
  const { replyTo, uploads } = draftOf(app.key);
  const { model } = app;
  const version = [replyTo, uploads, uploadsVersion(uploads), model];
  if (version.every((part, index) => part === drawn[index])) return;
  drawn = version;
  const cancel = iconButton({ label: "Cancel reply", icon: "close", run: cancelReply });
  const warnings = uploads.map((upload) => warning(upload, model)).filter(Boolean);
  const hadFocus = extras.contains(document.activeElement);
  const parts = h(
    "div",
    {},
    replyTo && h("div", { class: "replying" }, icon("reply"), h("span", {}, replyTo.text), cancel),
    ...uploads.map(removable),
    ...uploads.map(uploadProblem),
    ...warnings.map((text) => h("p", { class: "notice", role: "alert" }, text)),
  );
  extras.replaceChildren(...parts.childNodes);
  if (hadFocus) focusComposer();
}

export function cancelReply() {
  editDraft(app.key, { replyTo: undefined });
  focusComposer();
}

/** @param {Upload} upload */
function removable(upload) {
  const run = () => {
    upload.discard();
    editDraft(app.key, { uploads: draftOf(app.key).uploads.filter((other) => other !== upload) });
  };
  const remover = iconButton({ label: `Remove ${upload.fileName}`, icon: "close", run });
  return h("div", { class: "upload" }, uploadPreview(upload), remover);
}

/**
 * @param {Upload} upload
 * @param {Model | undefined} model
 */
function warning({ fileName, isImage, textBytes, unreadable }, model) {
  if (unreadable) return `${fileName}: ${errorText(unreadable)}`;
  if (!model) return "";
  const { name, input, textFileBytes } = model;
  if (isImage && !input.includes("image"))
    return `${name} cannot see images. Choose another model, or remove ${fileName}.`;
  if (!textBytes || !(textBytes > textFileBytes)) return "";
  return `${fileName} is too long for ${name}, which gets the first ${PERCENT.format(textFileBytes / textBytes)} of it with your message. The agent can read the rest from the workspace.`;
}
