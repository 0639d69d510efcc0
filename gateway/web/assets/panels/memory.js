// The Memory panel: what the open session's agent remembers about the user, and its skills.

/** @import {Entry, Place, StoredFile} from "../state/workspace.js" */
import { app } from "../state/app.js";
import { editOf } from "../state/file-edits.js";
import { mayChangeFiles, readFile } from "../state/workspace.js";
import { button, h, KeyedList } from "../view/dom.js";
import { shorten } from "../view/format.js";
import { openFile } from "./file.js";
import { openFolder } from "./files.js";
import { folderList } from "./folder-list.js";
import { skillList } from "./skills.js";
import { openWorkspacePanel, sharingMark } from "./workspace-panel.js";

const SHOWN_CHARS = 1500;
const MEMORY_FILES = [
  { path: "USER.md", title: "About you" },
  { path: "MEMORY.md", title: "Long-term memory" },
];

/** @returns {Promise<void>} */
export function openMemory(position = { offset: 0 }) {
  const { agentId, agentName } = app;
  const back = { label: "Memory", run: () => openMemory(position) };
  const cards = h("ul", { class: "cards" });
  const rows = new KeyedList(cards);
  const open = (/** @type {Entry} */ { kind, path, size }) =>
    kind === "directory" ? openFolder({ agentId, path }) : openFile({ agentId, path }, back, size);
  const notes = folderList({ agentId, path: "memory" }, { label: "Notes", ifEmpty: "No notes yet.", open, position });
  const skills = skillList((path) => openFile({ agentId, path }, back));

  const updateCards = async () => {
    const drawn = MEMORY_FILES.map(async ({ path, title }) => {
      const place = { agentId, path };
      const file = await readFile(place);
      return { key: path, version: file?.hash, build: () => card(title, place, file, () => openFile(place, back)) };
    });
    rows.draw(await Promise.all(drawn));
  };
  const parts = [
    section("Always known", `${agentName} reads these in every session.`, cards),
    section("Notes", `${agentName} searches these when it needs them.`, notes.element),
    section("Skills", "Instructions for particular tasks. Yours go in skills/NAME/SKILL.md.", skills.element),
  ];
  return openWorkspacePanel("Memory and skills", parts, () =>
    Promise.all([updateCards(), notes.update(), skills.update()]),
  );
}

/**
 * @param {string} title
 * @param {string} about
 * @param {HTMLElement} content
 */
function section(title, about, content) {
  return h(
    "section",
    { class: "tools", "aria-label": title },
    h("h3", {}, title),
    h("p", { class: "hint" }, about),
    content,
  );
}

/**
 * @param {string} title
 * @param {Place} place
 * @param {StoredFile | undefined} file
 * @param {() => unknown} run Opens the file.
 */
function card(title, place, file, run) {
  const text = file?.encoding === "utf8" ? shorten(file.content.trim(), SHOWN_CHARS) : "";
  const canEdit = mayChangeFiles() && !file?.readOnly;
  return h(
    "li",
    {},
    h(
      "p",
      { class: "card-title" },
      h("strong", {}, title),
      file && sharingMark(file),
      editOf(place) && h("span", { class: "mark" }, "Unsaved changes"),
    ),
    text ? h("p", { class: "remembered", dir: "auto" }, text) : h("p", { class: "hint" }, "Nothing yet."),
    h(
      "div",
      { class: "buttons" },
      button({
        label: `${canEdit ? "Edit" : "Open"} ${place.path}`,
        icon: canEdit ? "edit" : "file",
        needs: "read",
        run,
      }),
    ),
  );
}
