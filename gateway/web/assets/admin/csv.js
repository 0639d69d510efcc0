// CSV as Excel opens it on a double click.

import { saveFile } from "../view/save-file.js";

/** Where the decimal sign is a comma, Excel expects that, and semicolons between the cells. */
const HAS_DECIMAL_COMMA = (0.5).toLocaleString().includes(",");
const NUMBER = new Intl.NumberFormat(HAS_DECIMAL_COMMA ? "de" : "en", { useGrouping: false, maximumFractionDigits: 9 });
/** Without it, Excel does not read the file as UTF-8. */
const BYTE_ORDER_MARK = "\uFEFF";
const FORMULA = /^(\s*[=+\-@＝＋－＠]|[\t\r\n])/;

/** An apostrophe keeps a spreadsheet from running a text as a formula. @param {string | number} value */
function cell(value) {
  if (typeof value === "number") return NUMBER.format(value);
  return `"${FORMULA.test(value) ? "'" : ""}${value.replaceAll('"', '""')}"`;
}

/**
 * @template {string} Field
 * @param {string} name
 * @param {Field[]} fields
 * @param {Record<NoInfer<Field>, string | number>[]} rows
 */
export function saveCsv(name, fields, rows) {
  const line = (/** @type {(string | number)[]} */ cells) =>
    `${cells.map(cell).join(HAS_DECIMAL_COMMA ? ";" : ",")}\r\n`;
  const lines = rows.map((row) => line(fields.map((field) => row[field])));
  saveFile(new Blob([BYTE_ORDER_MARK, line(fields), lines.join("")]), `${name}.csv`);
}
