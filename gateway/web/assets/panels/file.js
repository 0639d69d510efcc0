// The panel for one file of a workspace.

/** @import {Place, StoredFile} from "../state/workspace.js" */
import { editOf } from "../state/file-edits.js";
import { dataUrl, IMAGE_TYPES } from "../state/transfer.js";
import { downloadFile, mayChangeFiles, nameOf, readFile } from "../state/workspace.js";
import { button, h, iconButton, KeyedList } from "../view/dom.js";
import { formatBytes, formatTime } from "../view/format.js";
import { whenSeen } from "../view/when-seen.js";
import { FileEditor, isEditable, MAX_EDITED_BYTES } from "./file-editor.js";
import { deleteAction, downloadAction, openWorkspacePanel, sharingMark } from "./workspace-panel.js";

const IMAGE_NAME = /\.(png|jpe?g|gif|webp)$/i;

/**
 * @param {Place} place
 * @param {{label: string, run: () => unknown}} back The panel that it was opened from.
 * @param {number} size If it is known. A large file is not read over the socket, where it would delay the chat.
 */
export function openFile(place, back, size = 0) {
  const editor = new FileEditor(place);
  const content = h("div", { class: "panel-list" });
  const parts = new KeyedList(content);
  const leave = button({ label: `Back to ${back.label}`, icon: "back", style: "quiet", needs: "read", run: back.run });

  /** @param {StoredFile | undefined} file */
  const heading = (file) =>
    h(
      "div",
      { class: "file-heading" },
      h(
        "p",
        { class: "hint" },
        file && `${formatBytes(file.size)} · ${formatTime(file.updatedAtMs)}`,
        file && sharingMark(file),
      ),
      file && iconButton(downloadAction(place)),
      file && !file.shared && mayChangeFiles() && iconButton(deleteAction(place, { done: back.run })),
    );

  return openWorkspacePanel(place.path, [h("div", { class: "buttons" }, leave), content], async () => {
    if (size > MAX_EDITED_BYTES && !editOf(place)) return parts.draw([{ key: "preview", build: () => preview(place) }]);
    const { saves } = editor;
    const file = await readFile(place);
    // The answer may be older than that save, which causes another update.
    if (saves !== editor.saves) return;
    editor.show(file);
    parts.draw([
      { key: "heading", version: `${file?.hash} ${file?.shared}`, build: () => heading(file) },
      !file || isEditable(file) || editOf(place)
        ? { key: "editor", build: () => editor.element }
        : { key: "preview", version: file.hash, build: () => preview(place) },
    ]);
  });
}

/** @param {Place} place */
function preview(place) {
  const why = h(
    "p",
    { class: "hint" },
    `Only a text file of up to ${formatBytes(MAX_EDITED_BYTES)} can be edited here.`,
  );
  const download = button({ ...downloadAction(place), label: "Download the file" });
  if (IMAGE_NAME.test(place.path))
    whenSeen(why, async () => {
      const blob = await downloadFile(place);
      if (IMAGE_TYPES.includes(blob.type))
        why.replaceWith(h("img", { src: await dataUrl(blob), alt: nameOf(place.path) }));
    });
  return h("div", { class: "panel-list" }, why, h("div", { class: "buttons" }, download));
}
