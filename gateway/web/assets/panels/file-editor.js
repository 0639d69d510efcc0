// Edits a text file. If somebody else changes it meanwhile, both texts are shown, and the user chooses.

/** @import {Edit} from "../state/file-edits.js" */
/** @import {Place, StoredFile} from "../state/workspace.js" */
import { dropEdit, editOf, keepEdit } from "../state/file-edits.js";
import { isConflict, mayChangeFiles, nameOf, saveCopy, saveText, workspaceChanged } from "../state/workspace.js";
import { ask, field } from "../view/dialog.js";
import { button, h, KeyedList, oneAtATime } from "../view/dom.js";
import { toast } from "../view/toast.js";

export const MAX_EDITED_BYTES = 2 ** 20;

/** @param {StoredFile} file */
export const isEditable = ({ encoding, size }) => encoding === "utf8" && size <= MAX_EDITED_BYTES;

export class FileEditor {
  /** How many saves have succeeded. */
  saves = 0;
  #place;
  /** The gateway's version, if there is one. Its text is missing if it cannot be edited. @type {{hash?: string, text?: string} | undefined} */
  #stored;
  /** The version that the text in the box began from. @type {string | undefined} */
  #baseHash;
  #box;
  #status = h("span", { class: "hint", role: "status" });
  #controls;

  /** @param {Place} place */
  constructor(place) {
    this.#place = place;
    this.#box = h("textarea", {
      class: "file-text",
      dir: "auto",
      spellcheck: "false",
      "aria-label": `Text of ${nameOf(place.path)}`,
    });
    const controls = h("div", { class: "panel-list" });
    this.#controls = new KeyedList(controls);
    this.element = h("div", { class: "panel-list editor" }, this.#box, this.#status, controls);
    this.#box.oninput = () => {
      keepEdit(place, { baseHash: this.#baseHash, text: this.#box.value });
      this.#draw();
    };
    this.element.onkeydown = (event) => {
      if (!(event.ctrlKey || event.metaKey) || event.key !== "s") return;
      event.preventDefault();
      this.#save();
    };
  }

  /** @param {StoredFile | undefined} file */
  show(file) {
    this.#stored = file && { hash: file.hash, text: isEditable(file) ? file.content : undefined };
    this.#box.readOnly = Boolean(file?.readOnly) || !mayChangeFiles();
    this.#draw();
  }

  #draw() {
    const stored = this.#stored;
    if (editOf(this.#place)?.text === (stored ? stored.text : "")) dropEdit(this.#place);
    const edit = editOf(this.#place);
    const text = edit?.text ?? stored?.text ?? "";
    if (this.#box.value !== text) this.#box.value = text;
    this.#baseHash = edit && stored ? edit.baseHash : stored?.hash;
    const hasConflict = edit && stored && (edit.baseHash !== stored.hash || this.#box.readOnly);

    const status = this.#describe(edit);
    if (this.#status.textContent !== status) this.#status.textContent = status;
    this.element.classList.toggle("has-conflict", Boolean(hasConflict));
    const row = hasConflict
      ? { key: "conflict", version: stored.hash, build: () => this.#conflict(stored) }
      : { key: "buttons", version: Boolean(edit), build: () => this.#buttons(Boolean(edit)) };
    this.#controls.draw(edit || !this.#box.readOnly ? [row] : []);
  }

  /** @param {Edit | undefined} edit */
  #describe(edit) {
    if (edit)
      return edit.baseHash && !this.#stored ? "The file has been deleted. Save makes it again." : "Unsaved changes";
    if (this.#box.readOnly) return "You cannot change this file.";
    return this.#stored ? "Saved" : "This file does not exist yet.";
  }

  /** @param {boolean} isEdited */
  #buttons(isEdited) {
    const save = button({ label: "Save", style: "primary", needs: "write", run: this.#save });
    return h("div", { class: "buttons" }, save, isEdited && this.#discardButton());
  }

  /** @param {{hash?: string, text?: string}} stored */
  #conflict({ hash, text }) {
    const theirs = h("textarea", { class: "file-text", dir: "auto", readonly: "" }, text);
    const notice =
      "This file has changed since you began, so your text above is not saved. Keep both, or copy what you need into yours.";
    return h(
      "div",
      { class: "panel-list" },
      h("p", { class: "notice", role: "alert" }, notice),
      text !== undefined && field("The other version", theirs),
      h(
        "div",
        { class: "buttons" },
        button({ label: "Keep both", style: "primary", needs: "write", run: () => this.#keepBoth() }),
        text !== undefined &&
          !this.#box.readOnly &&
          button({ label: "Replace it with mine", needs: "write", run: () => this.#write(hash) }),
        this.#discardButton(),
      ),
    );
  }

  #discardButton() {
    const run = async () => {
      dropEdit(this.#place);
      this.#draw();
    };
    const body = [h("p", {}, "What you have typed since the last save is lost.")];
    const question = { title: "Discard your changes?", body, confirm: "Discard", isDestructive: true, run };
    return button({ label: "Discard my changes", run: () => ask(question) });
  }

  #save = oneAtATime(() => editOf(this.#place) && this.#write(this.#baseHash));

  /** @param {string | undefined} replacedHash */
  async #write(replacedHash) {
    const text = this.#box.value;
    try {
      const { hash } = await saveText(this.#place, text, replacedHash);
      this.saves++;
      this.#stored = { hash, text };
      // The user may have typed on meanwhile.
      keepEdit(this.#place, { baseHash: hash, text: editOf(this.#place)?.text ?? this.#box.value });
      this.#draw();
    } catch (error) {
      if (!isConflict(error)) throw error;
    }
    workspaceChanged.emit();
  }

  async #keepBoth() {
    const text = this.#box.value;
    const { path } = await saveCopy(this.#place, text);
    if (editOf(this.#place)?.text === text) dropEdit(this.#place);
    this.#draw();
    toast(`Your text is saved as ${path}`);
  }
}
