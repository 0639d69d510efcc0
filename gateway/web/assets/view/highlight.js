// Colours code blocks as they come into view. The gateway splits the code into keywords, strings and so on.

import { connection } from "../state/connection.js";
import { h } from "./dom.js";
import { whenSeen } from "./when-seen.js";

/** The limits of `markdown.highlight`. */
const MAX_CHARS = 100_000;
const MAX_LANGUAGE_CHARS = 64;
const MAX_CACHED_BLOCKS = 100;

/** @typedef {[length: number, kind: string][]} Stretches */

/** Recent results, so that a block keeps its colours when it is redrawn. @type {Map<string, Stretches>} */
const cache = new Map();

/**
 * @param {Element} block
 * @param {string} language
 */
export function highlight(block, language) {
  const code = block.textContent;
  if (code.length > MAX_CHARS || language.length > MAX_LANGUAGE_CHARS) return;
  const key = `${language}\n${code}`;
  const stretches = cache.get(key);
  if (stretches) return paint(block, stretches);
  whenSeen(block, async () => {
    const { stretches } = await connection.request("markdown.highlight", { language, code });
    cache.set(key, stretches);
    for (const oldest of [...cache.keys()].slice(0, -MAX_CACHED_BLOCKS)) cache.delete(oldest);
    paint(block, stretches);
  });
}

/**
 * @param {Element} block
 * @param {Stretches} stretches
 */
function paint(block, stretches) {
  const [code, painted] = [block.textContent, new DocumentFragment()];
  let start = 0;
  for (const [length, kind] of stretches) {
    const text = code.slice(start, (start += length));
    painted.append(kind ? h("span", { class: `code-${kind}` }, text) : text);
  }
  block.replaceChildren(painted, code.slice(start));
}
