/** @import {Child} from "./dom.js" */
import { h } from "./dom.js";

/**
 * @template Item
 * @typedef {[heading: string, cell: (item: Item) => Child, style?: "number" | "name" | "row-action" | "share"]} Column
 */

/**
 * @template Item
 * @param {Column<Item>[]} columns
 * @param {Item} item
 */
export function tableRow(columns, item) {
  return h("tr", {}, ...columns.map(([, cell, style]) => h("td", { class: style }, cell(item))));
}

/**
 * It scrolls sideways where it does not fit.
 * @template Item
 * @param {string} label
 * @param {Column<Item>[]} columns
 * @param {Item[] | HTMLTableSectionElement} rows
 */
export function table(label, columns, rows) {
  const headings = columns.map(([heading, , style]) => h("th", { scope: "col", class: style }, heading));
  const body = Array.isArray(rows) ? h("tbody", {}, ...rows.map((item) => tableRow(columns, item))) : rows;
  const content = h("table", { "aria-label": label }, h("thead", {}, h("tr", {}, ...headings)), body);
  return h("div", { class: "data", tabindex: "0" }, content);
}
