// A table that is filtered by the gateway, and read a page at a time.

/** @import {Column} from "../view/table.js" */
import { button, h, KeyedList } from "../view/dom.js";
import { table, tableRow } from "../view/table.js";
import { errorText } from "../view/toast.js";

export const PAGE_ROWS = 50;
const TYPING_PAUSE_MS = 250;

/** @param {string} label */
export const searchBox = (label) =>
  h("input", { type: "search", placeholder: label, "aria-label": label, maxlength: "300" });

/**
 * @template Item, Cursor
 * @param {object} list
 * @param {string} list.title
 * @param {string} list.about
 * @param {string} list.empty
 * @param {HTMLElement[]} list.filters A change to any of them leads back to the first page.
 * @param {Column<Item>[]} list.columns
 * @param {(item: Item) => string} list.keyOf
 * @param {(from: Cursor | undefined) => Promise<{items: Item[], next: Cursor | null}>} list.read
 */
export function pagedList({ title, about, empty, filters, columns, keyOf, read }) {
  const body = h("tbody");
  const rows = new KeyedList(body);
  const note = h("p", { class: "hint", role: "status" }, "Loading…");
  const problem = h("p", { class: "problem", role: "alert" });
  /** Where each page after the first begins, up to the one shown. @type {Cursor[]} */
  let starts = [];
  /** @type {Cursor | null} */
  let next = null;
  let latest = 0;

  const reload = async (wanted = starts) => {
    const request = ++latest;
    try {
      const page = await read(wanted.at(-1));
      if (request !== latest) return;
      [starts, next] = [wanted, page.next];
      const row = (/** @type {Item} */ item) => ({
        key: keyOf(item),
        version: JSON.stringify(item),
        build: () => tableRow(columns, item),
      });
      rows.draw(page.items.map(row));
      const isOnlyPage = starts.length === 0 && next === null;
      previous.hidden = following.hidden = isOnlyPage;
      [previous.disabled, following.disabled] = [starts.length === 0, next === null];
      const nothing = isOnlyPage ? empty : "Nothing on this page.";
      note.textContent = page.items.length === 0 ? nothing : isOnlyPage ? "" : `Page ${starts.length + 1}`;
      problem.textContent = "";
    } catch (error) {
      if (request === latest) [problem.textContent, note.textContent] = [errorText(error), ""];
    }
  };
  const previous = button({ label: "Previous", run: () => reload(starts.slice(0, -1)) });
  const following = button({ label: "Next", run: () => next !== null && reload([...starts, next]) });
  previous.hidden = following.hidden = true;

  let typing = 0;
  const controls = h("div", { class: "filters" }, ...filters);
  controls.oninput = () => {
    [starts, next] = [[], null];
    clearTimeout(typing);
    typing = setTimeout(() => reload([]), TYPING_PAUSE_MS);
  };
  const heading = h("header", {}, h("div", {}, h("h2", {}, title), h("p", { class: "hint" }, about)), controls);
  const foot = h("div", { class: "pager" }, note, previous, following);
  reload();
  return { element: h("section", {}, heading, problem, table(title, columns, body), foot), reload: () => reload() };
}
