// Draws uploads, and the attachments of stored messages.

/** @import {Media} from "../state/protocol.js" */
/** @import {Upload} from "../state/uploads.js" */
import { openPanel } from "../panels/panel.js";
import { download, storedImage, uploadProgressed } from "../state/uploads.js";
import { button, h } from "./dom.js";
import { icon } from "./icons.js";
import { saveFile } from "./save-file.js";
import { errorText } from "./toast.js";
import { whenSeen } from "./when-seen.js";

/** @type {WeakMap<Upload, HTMLProgressElement>} */
const bars = new WeakMap();

uploadProgressed.on((upload) => {
  const bar = bars.get(upload);
  if (bar) bar.value = upload.progress;
});

/** A value that changes whenever `uploadPreview` or `uploadProblem` would. @param {Upload[]} uploads */
export function uploadsVersion(uploads) {
  return JSON.stringify(uploads.map(({ id, fileName, problem }) => [id, fileName, problem]));
}

/** @param {Upload} upload */
export function uploadPreview(upload) {
  const { fileName, isImage, isUnderway, problem, progress } = upload;
  const bar = isUnderway && h("progress", { "aria-label": `Uploading ${fileName}`, value: String(progress) });
  if (bar) bars.set(upload, bar);
  if (!isImage || problem)
    return h("span", { class: problem ? "chip chip-problem" : "chip" }, icon("file"), fileName, bar);
  const image = h("img", { alt: fileName });
  whenSeen(image, async () => (image.src = (await upload.image()) ?? ""));
  return h("span", { class: "thumbnail" }, image, bar);
}

/** @param {Upload} upload */
export function uploadProblem(upload) {
  const { fileName, problem, canRetry } = upload;
  const retry = canRetry && button({ label: "Upload again", style: "quiet", run: () => upload.send() });
  return problem && h("p", { class: "problem", role: "alert" }, `${fileName}: ${errorText(problem)}`, retry);
}

/** @param {Media} media */
export function storedAttachment({ id, kind, fileName }) {
  const name = fileName || "Attachment";
  const run = async () => saveFile(await download(id), name);
  if (kind !== "image") return button({ label: name, icon: "download", style: "chip", needs: "read", run });
  const image = h("img", { alt: name });
  whenSeen(image, async () => (image.src = await storedImage(id)));
  const whole = async () => [
    h("img", { src: image.src || (await storedImage(id)), alt: name }),
    button({ label: "Download the original", icon: "download", needs: "read", run }),
  ];
  const thumbnail = button({ label: "", style: "thumbnail", run: () => openPanel(name, whole) });
  thumbnail.append(image);
  return thumbnail;
}
