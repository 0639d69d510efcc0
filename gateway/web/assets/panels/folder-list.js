// The entries of one folder, a page at a time.

/** @import {Entry, Place} from "../state/workspace.js" */
import { listFolder, mayChangeFiles, PAGE_ENTRIES } from "../state/workspace.js";
import { button, fillSelect, h, iconButton, KeyedList } from "../view/dom.js";
import { formatBytes, formatTime } from "../view/format.js";
import { showingErrors } from "../view/toast.js";
import { deleteAction, downloadAction, sharingMark } from "./workspace-panel.js";

/**
 * @param {Place} folder
 * @param {object} options
 * @param {string} options.label
 * @param {string} options.ifEmpty
 * @param {(entry: Entry) => unknown} options.open
 * @param {{offset: number}} options.position Paging changes it, so that the list can be opened again at the same page.
 */
export function folderList(folder, { label, ifEmpty, open, position }) {
  const list = h("ul", { class: "entries", "aria-label": label });
  const rows = new KeyedList(list);
  const note = h("p", { class: "hint" });
  const pages = h("select", { "aria-label": "Page" });
  const previous = button({ label: "Previous", run: () => turnTo(position.offset - PAGE_ENTRIES) });
  const next = button({ label: "Next", run: () => turnTo(position.offset + PAGE_ENTRIES) });
  const pager = h("div", { class: "pager", hidden: "" }, previous, pages, next);
  pages.onchange = () => turnTo(Number(pages.value));

  /** @param {number} offset */
  function turnTo(offset) {
    position.offset = Math.max(0, offset);
    showingErrors(update);
  }

  /** @returns {Promise<boolean>} Whether the folder exists. */
  async function update() {
    const { offset } = position;
    const listing = await listFolder(folder, offset);
    if (offset !== position.offset) return true;
    const { entries = [], totalEntries: total = 0, truncated } = listing ?? {};
    if (offset > 0 && offset >= total) {
      position.offset = Math.max(0, Math.ceil(total / PAGE_ENTRIES) - 1) * PAGE_ENTRIES;
      return update();
    }
    rows.draw(entries.map((entry) => ({ key: entry.path, version: JSON.stringify(entry), build: () => row(entry) })));
    note.textContent = truncated ? "This folder has more files than can be listed." : total === 0 ? ifEmpty : "";
    note.hidden = !note.textContent;
    drawPager(offset, total);
    return listing !== undefined;
  }

  /**
   * @param {number} offset
   * @param {number} total
   */
  function drawPager(offset, total) {
    const options = Array.from({ length: Math.ceil(total / PAGE_ENTRIES) }, (_, index) => {
      const start = index * PAGE_ENTRIES;
      const [first, last, all] = [start + 1, Math.min(start + PAGE_ENTRIES, total), total].map((it) =>
        it.toLocaleString(),
      );
      return { value: String(start), label: `${first}–${last} of ${all}` };
    });
    fillSelect(pages, options, String(offset));
    pager.hidden = options.length < 2;
    const focused = document.activeElement;
    [previous.disabled, next.disabled] = [offset === 0, offset + PAGE_ENTRIES >= total];
    if ([previous, next].some((it) => it === focused && it.disabled)) pages.focus();
  }

  /** @param {Entry} entry */
  function row(entry) {
    const { name, path, size = 0, updatedAtMs = 0, shared } = entry;
    const [place, isFolder] = [{ agentId: folder.agentId, path }, entry.kind === "directory"];
    const opener = button({
      label: "",
      icon: isFolder ? "folder" : "file",
      style: "entry-name",
      needs: "read",
      run: () => open(entry),
    });
    opener.append(h("bdi", {}, name));
    const actions = [
      !isFolder && downloadAction(place),
      !shared && mayChangeFiles() && deleteAction(place, { isFolder }),
    ];
    return h(
      "li",
      {},
      h(
        "div",
        {},
        opener,
        h(
          "p",
          { class: "hint" },
          isFolder ? "Folder" : `${formatBytes(size)} · ${formatTime(updatedAtMs)}`,
          sharingMark(entry),
        ),
      ),
      ...actions.map(
        (action) => action && iconButton({ ...action, label: `${action.label} ${name}`, style: undefined }),
      ),
    );
  }

  return { element: h("div", { class: "panel-list" }, pager, list, note), update };
}
