// The side panel, which shows one thing at a time.

/** @import {Child} from "../view/dom.js" */
import { byId, h } from "../view/dom.js";
import { sentence } from "../view/toast.js";

const panel = byId("panel", HTMLElement);
const body = byId("panel-body", HTMLElement);

/** @type {Element | null} */
let opener = null;

/**
 * @param {string} title
 * @param {() => Promise<Child[]>} load
 */
export async function openPanel(title, load) {
  if (!panel.contains(document.activeElement)) opener = document.activeElement;
  byId("panel-title", HTMLElement).textContent = title;
  const waiting = h("p", { class: "hint" }, "Loading…");
  body.replaceChildren(waiting);
  panel.hidden = false;
  panel.focus();
  const content = await load().catch((error) => [h("p", { class: "problem", role: "alert" }, sentence(error))]);
  // If another panel has been opened meanwhile, this replaces nothing.
  waiting.replaceWith(h("div", {}, ...content));
}

export function closePanel() {
  const hadFocus = panel.contains(document.activeElement);
  panel.hidden = true;
  body.replaceChildren();
  if (hadFocus && opener instanceof HTMLElement) opener.focus();
}
