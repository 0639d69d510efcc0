// Shows the HTML of `markdown.render`, which is the only text that the page ever parses as markup.

/** @import {Message} from "../state/protocol.js" */
import { renderGrowing } from "../state/markdown.js";
import { textOf } from "../state/protocol.js";
import { coalesced, sleep } from "../state/signals.js";
import { copy } from "./clipboard.js";
import { h, iconButton } from "./dom.js";

/** A long unfinished block is rendered less often, so that the work each second is bounded. */
const TAIL_CHARS_PER_MS = 50;
const SHORTEST_PAUSE_MS = 30;

/** @type {{createHTML: (html: string) => string} | undefined} */
const policy = /** @type {any} */ (window).trustedTypes?.createPolicy("markdown", { createHTML: String });

/** @param {string} html */
function parse(html) {
  const template = h("template");
  template.innerHTML = policy?.createHTML(html) ?? html;
  const content = document.adoptNode(template.content);
  for (const block of content.querySelectorAll("pre")) {
    const language = /^language-(\S+)/.exec(block.firstElementChild?.className ?? "")?.[1];
    block.firstElementChild?.removeAttribute("class");
    frame(block, language ?? "text", "Copy code", () => block.textContent.replace(/\n$/, ""));
  }
  for (const table of content.querySelectorAll("table")) {
    // Tabs between cells are what a spreadsheet takes.
    const line = (/** @type {HTMLTableRowElement} */ row) =>
      Array.from(row.cells, (cell) => cell.textContent.replace(/\s+/g, " ")).join("\t");
    frame(table, "", "Copy table", () => Array.from(table.rows, line).join("\n"));
  }
  return content;
}

/**
 * @param {HTMLElement} block
 * @param {string} caption
 * @param {string} label
 * @param {() => string} text
 */
function frame(block, caption, label, text) {
  const copier = iconButton({ label, icon: "copy", run: () => copy(text()) });
  const scroller = h("div", { class: "scroller", tabindex: "0" });
  const head = caption ? h("figcaption", {}, h("span", {}, caption), copier) : copier;
  block.replaceWith(h("figure", { class: caption ? "code" : "table" }, head, scroller));
  scroller.append(block);
}

/** @param {Message} message */
export function messageBody(message) {
  return message.html === undefined
    ? plainBody(textOf(message))
    : h("div", { class: "markdown", dir: "auto" }, parse(message.html));
}

/** @param {string} text */
export function plainBody(text) {
  return h("div", { class: "plain", dir: "auto" }, text);
}

/** A reply as it streams. Settled blocks are drawn once, and only the tail again. */
export class GrowingMarkdown {
  element = h("div", { class: "markdown", dir: "auto" });
  text = "";
  #drawn = "";
  #settled = "";
  /** @type {ChildNode[]} */
  #tail = [];

  /** @param {string} text */
  show(text) {
    this.text = text;
    if (text !== this.#drawn) this.#draw();
  }

  #draw = coalesced(async () => {
    const { text } = this;
    if (text === this.#drawn) return;
    const start = text.startsWith(this.#settled) ? this.#settled.length : 0;
    const rest = text.slice(start);
    const rendered = rest ? await renderGrowing(rest).catch(() => undefined) : undefined;
    if (start === 0) this.element.replaceChildren();
    for (const node of this.#tail) node.remove();
    const tail = rendered ? parse(rendered.tailHtml) : h("div", {}, rest && plainBody(rest));
    this.#tail = [...tail.childNodes];
    this.element.append(parse(rendered?.html ?? ""), ...this.#tail);
    const tailLength = (rendered?.tail ?? rest).length;
    this.#settled = text.slice(0, text.length - tailLength);
    this.#drawn = text;
    await sleep(Math.max(SHORTEST_PAUSE_MS, tailLength / TAIL_CHARS_PER_MS));
  });
}
