/** @import {Media, Upload} from "../state/protocol.js" */
import { connection } from "../state/connection.js";
import { fetchUpload } from "../state/uploads.js";
import { openPanel } from "../panels/panel.js";
import { button, h } from "./dom.js";
import { icon } from "./icons.js";

/** Images are fetched when they come into view, and again after a reconnect if that failed. */
const watcher = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) if (isIntersecting) target.dispatchEvent(new Event("wanted"));
});

connection.changed.on(() => {
  watcher.disconnect();
  if (connection.online)
    for (const image of document.querySelectorAll(".thumbnail img:not([src])")) watcher.observe(image);
});

/** @param {Upload} upload */
export function uploadPreview({ mimeType, fileName, content }) {
  return mimeType.startsWith("image/")
    ? h("span", { class: "thumbnail" }, h("img", { src: content, alt: fileName }))
    : h("span", { class: "chip" }, icon("file"), fileName);
}

/** @param {Media} media */
export function storedAttachment(media) {
  const name = media.fileName || "Attachment";
  if (media.kind !== "image") {
    const download = async () => h("a", { href: (await fetchUpload(media)).content, download: name }).click();
    return button({ label: name, icon: "file", style: "chip", needs: "read", run: download });
  }
  const image = h("img", { alt: name });
  image.addEventListener("wanted", async () => {
    watcher.unobserve(image);
    const upload = await fetchUpload(media).catch(() => undefined);
    if (upload) image.src = upload.content;
  });
  watcher.observe(image);
  const whole = async () => [h("img", { src: image.src || (await fetchUpload(media)).content, alt: name })];
  const thumbnail = button({ label: "", style: "thumbnail", run: () => openPanel(name, whole) });
  thumbnail.append(image);
  return thumbnail;
}
