// Shows the HTML of `markdown.render`, which is the only text that the page ever parses as markup.

/** @import {Message} from "../state/protocol.js" */
import { app } from "../state/app.js";
import { fullMessage } from "../state/history.js";
import { addHtml, renderStreaming } from "../state/markdown.js";
import { textOf } from "../state/protocol.js";
import { coalesced, sleep } from "../state/signals.js";
import { copy } from "./clipboard.js";
import { h, iconButton } from "./dom.js";
import { highlight } from "./highlight.js";

/** A long unfinished block is rendered less often, so that the work each second is bounded. */
const TAIL_CHARS_PER_MS = 50;
const SHORTEST_PAUSE_MS = 30;

/** @type {{createHTML: (html: string) => string} | undefined} */
const policy = /** @type {any} */ (window).trustedTypes?.createPolicy("markdown", { createHTML: String });

const COPYABLE = "pre, table";

/** @param {string} html */
function parse(html) {
  const template = h("template");
  template.innerHTML = policy?.createHTML(html) ?? html;
  return document.adoptNode(template.content);
}

/** A table's cells are separated by tabs, so that it can be pasted into a spreadsheet. @param {Element} block */
function copiedText(block) {
  if (!(block instanceof HTMLTableElement)) return block.textContent.replace(/\n$/, "");
  const line = (/** @type {HTMLTableRowElement} */ row) =>
    Array.from(row.cells, (cell) => cell.textContent.replace(/\s+/g, " ")).join("\t");
  return Array.from(block.rows, line).join("\n");
}

/**
 * @param {string} html
 * @param {object} [options]
 * @param {boolean} [options.isFinished] Code that may yet change is not highlighted.
 * @param {() => Promise<string | undefined>} [options.fullHtml] Fetches the full HTML of a truncated message.
 */
function build(html, { isFinished = true, fullHtml } = {}) {
  const content = parse(html);
  for (const [index, block] of content.querySelectorAll(COPYABLE).entries()) {
    const text = async () => {
      const whole = fullHtml ? parse((await fullHtml()) ?? "").querySelectorAll(COPYABLE)[index] : block;
      if (!whole) throw new Error("This is too long to copy in part. Copy the whole message.");
      return copiedText(whole);
    };
    if (block instanceof HTMLTableElement) {
      frame(block, "", "Copy table", text);
    } else {
      const code = block.firstElementChild ?? block;
      const language = /^language-(\S+)/.exec(code.className)?.[1];
      code.removeAttribute("class");
      if (language && isFinished) highlight(code, language);
      frame(block, language ?? "text", "Copy code", text);
    }
  }
  // A formula can take the focus, so that a wide one can be scrolled with the keyboard.
  for (const formula of content.querySelectorAll("math[display=block]")) formula.setAttribute("tabindex", "0");
  return content;
}

/**
 * @param {Element} block
 * @param {string} caption
 * @param {string} label
 * @param {() => Promise<string>} text
 */
function frame(block, caption, label, text) {
  const copier = iconButton({ label, icon: "copy", run: async () => copy(await text()) });
  const scroller = h("div", { class: "scroller", tabindex: "0" });
  const head = caption ? h("figcaption", {}, h("span", {}, caption), copier) : copier;
  block.replaceWith(h("figure", { class: caption ? "code" : "table" }, head, scroller));
  scroller.append(block);
}

/** @param {Message} message */
export function messageBody(message) {
  const { html, __openclaw: meta } = message;
  if (html === undefined) return plainBody(textOf(message));
  const fullHtml = async () => {
    const whole = await fullMessage(app.key, meta.id);
    await addHtml([whole]);
    return whole.html;
  };
  return h("div", { class: "markdown", dir: "auto" }, build(html, meta.truncated ? { fullHtml } : {}));
}

/** @param {string} text */
export function plainBody(text) {
  return h("div", { class: "plain", dir: "auto" }, text);
}

/** A reply as it streams. Finished blocks are drawn once, and only the unfinished rest is redrawn. */
export class StreamingMarkdown {
  element = h("div", { class: "markdown", dir: "auto" });
  text = "";
  #drawn = "";
  #finishedText = "";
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
    const start = text.startsWith(this.#finishedText) ? this.#finishedText.length : 0;
    const rest = text.slice(start);
    const rendered = rest ? await renderStreaming(rest).catch(() => undefined) : undefined;
    if (start === 0) this.element.replaceChildren();
    for (const node of this.#tail) node.remove();
    const tail = rendered
      ? build(rendered.tailHtml ?? "", { isFinished: false })
      : h("div", {}, rest && plainBody(rest));
    this.#tail = [...tail.childNodes];
    this.element.append(build(rendered?.html ?? ""), ...this.#tail);
    const tailLength = (rendered?.tail ?? rest).length;
    this.#finishedText = text.slice(0, text.length - tailLength);
    this.#drawn = text;
    await sleep(Math.max(SHORTEST_PAUSE_MS, tailLength / TAIL_CHARS_PER_MS));
  });
}
