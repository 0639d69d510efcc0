// The Files panel: one folder of the workspace of the open session's agent.

/** @import {Entry, Place} from "../state/workspace.js" */
import { app } from "../state/app.js";
import { editedPaths } from "../state/file-edits.js";
import { uploadInto } from "../state/workspace-uploads.js";
import { childOf, isConflict, mayChangeFiles, parentOf, saveText } from "../state/workspace.js";
import { ask, field } from "../view/dialog.js";
import { button, byId, h, KeyedList } from "../view/dom.js";
import { toast } from "../view/toast.js";
import { openFile } from "./file.js";
import { folderList } from "./folder-list.js";
import { uploadList } from "./upload-list.js";
import { openWorkspacePanel } from "./workspace-panel.js";

const panel = byId("panel", HTMLElement);

/** The folder that was opened last. It is open while its element is in the page. @type {{folder: Place, element: HTMLElement} | undefined} */
let latest;

export function openFiles() {
  return openFolder(latest?.folder.agentId === app.agentId ? latest.folder : { agentId: app.agentId, path: "" });
}

/**
 * @param {Place} folder
 * @returns {Promise<void>}
 */
export function openFolder(folder, position = { offset: 0 }) {
  const { agentId } = folder;
  const back = { label: "Files", run: () => openFolder(folder, position) };
  const open = (/** @type {Entry} */ { kind, path, size }) =>
    kind === "directory" ? openFolder({ agentId, path }) : openFile({ agentId, path }, back, size);
  const ifEmpty = mayChangeFiles() ? "No files yet. Upload some, or drop them here." : "No files yet.";
  const { element, update } = folderList(folder, { label: "Files", ifEmpty, open, position });
  const unsaved = h("ul", { class: "transfers", "aria-label": "Unsaved changes" });
  const unsavedRows = new KeyedList(unsaved);
  const unsavedRow = (/** @type {string} */ path) =>
    h(
      "li",
      { class: "notice" },
      h("span", {}, `${path} has unsaved changes.`),
      button({ label: "Go on editing", needs: "read", run: () => openFile({ agentId, path }, back) }),
    );
  latest = { folder, element };
  const parts = [
    breadcrumbs(folder),
    mayChangeFiles() && toolbar(folder, (place) => openFile(place, back)),
    uploadList,
    unsaved,
    element,
  ];
  const opening = openWorkspacePanel(`Files · ${app.agentName}`, parts, async () => {
    const exists = await update();
    unsavedRows.draw(editedPaths(agentId).map((path) => ({ key: path, build: () => unsavedRow(path) })));
    if (!exists) opening.then(() => (element.isConnected ? openFolder(parentOf(folder)) : undefined));
  });
  return opening;
}

/** @param {Place} folder */
function breadcrumbs({ agentId, path }) {
  const names = path ? path.split("/") : [];
  const crumbs = ["All files", ...names].map((label, depth) =>
    depth === names.length
      ? h("h3", { dir: "auto" }, label)
      : button({
          label,
          style: "quiet",
          needs: "read",
          run: () => openFolder({ agentId, path: names.slice(0, depth).join("/") }),
        }),
  );
  return h("ol", { class: "breadcrumbs", "aria-label": "Folder" }, ...crumbs.map((crumb) => h("li", {}, crumb)));
}

/**
 * @param {Place} folder
 * @param {(place: Place) => unknown} edit
 */
function toolbar(folder, edit) {
  const picker = h("input", { type: "file", multiple: "", hidden: "" });
  picker.onchange = () => {
    uploadInto(folder, [...(picker.files ?? [])]);
    picker.value = "";
  };
  return h(
    "div",
    { class: "buttons" },
    button({ label: "Upload", icon: "up", needs: "write", run: () => picker.click() }),
    button({ label: "New file", icon: "plus", needs: "write", run: () => askForNewFile(folder, edit) }),
    picker,
  );
}

/**
 * @param {Place} folder
 * @param {(place: Place) => unknown} edit
 */
function askForNewFile(folder, edit) {
  const name = h("input", { required: "", autocapitalize: "off", spellcheck: "false" });
  const run = () =>
    saveText(childOf(folder, name.value), "", undefined).catch((error) => {
      throw isConflict(error) ? new Error("A file of that name exists already.") : error;
    });
  const hint = h("p", { class: "hint" }, "A name such as notes/plan.md also makes the folder.");
  ask({
    title: "New text file",
    body: [field("Name", name), hint],
    confirm: "Create",
    run,
    done: ({ path }) => edit({ ...folder, path }),
  });
}

/** The folder that takes the files being dragged. Elsewhere they are attached to the message. @param {DragEvent} event */
function dropFolder({ dataTransfer }) {
  return latest?.element.isConnected && mayChangeFiles() && dataTransfer?.types.includes("Files")
    ? latest.folder
    : undefined;
}

panel.addEventListener("dragover", (event) => panel.classList.toggle("takes-drop", dropFolder(event) !== undefined));
panel.addEventListener("dragleave", () => panel.classList.remove("takes-drop"));
panel.addEventListener("drop", (event) => {
  panel.classList.remove("takes-drop");
  const folder = dropFolder(event);
  if (!folder) return;
  event.preventDefault();
  event.stopPropagation();
  const items = [...(event.dataTransfer?.items ?? [])];
  const files = items.filter((item) => !item.webkitGetAsEntry()?.isDirectory);
  if (files.length < items.length) toast("A folder cannot be uploaded. Open it, and drop its files.", "problem");
  uploadInto(
    folder,
    files.flatMap((item) => item.getAsFile() ?? []),
  );
});
