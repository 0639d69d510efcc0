// Building elements. Strings become text nodes, so no content is ever read as markup.

/** @import {Scope} from "../state/protocol.js" */
import { connection } from "../state/connection.js";
import { icon } from "./icons.js";
import { showingErrors } from "./toast.js";

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | undefined>} attributes
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) if (value !== undefined) element.setAttribute(name, value);
  for (const child of children) if (child) element.append(child);
  return element;
}

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} type
 */
export function byId(id, type) {
  const element = document.getElementById(id);
  if (!(element instanceof type)) throw new Error(`the page has no ${type.name} #${id}`);
  return element;
}

/**
 * Something that the user can do, from a button or a menu.
 * @typedef {object} Action
 * @property {string} label
 * @property {() => unknown} run Its failure is shown to the user.
 * @property {Parameters<typeof icon>[0]} [icon]
 * @property {Scope} [needs] Hidden without this scope, and disabled while offline.
 * @property {string} [style] A CSS class.
 */

/** @param {Action} action */
export function button(action) {
  const attributes = { type: "button", class: action.style, "data-needs": action.needs };
  const element = h("button", attributes, action.icon && icon(action.icon), action.label);
  element.onclick = oneAtATime(action.run);
  applyAccess(element);
  return element;
}

/** Ignores calls while `work` is running, and shows its failure to the user. @param {() => unknown} work */
export function oneAtATime(work) {
  let isUnderway = false;
  return async () => {
    if (isUnderway) return;
    isUnderway = true;
    await showingErrors(work);
    isUnderway = false;
  };
}

export function focusComposer() {
  byId("message", HTMLTextAreaElement).focus();
}

/** @param {Action} action */
export function iconButton(action) {
  const element = button({ ...action, label: "" });
  element.ariaLabel = element.title = action.label;
  return element;
}

/** @param {HTMLButtonElement} element */
export function applyAccess(element) {
  const scope = /** @type {Scope | undefined} */ (element.dataset.needs);
  if (!scope) return;
  element.hidden = !connection.allows(scope);
  element.disabled = !connection.online;
}

/**
 * A row of a list that is drawn often. It is built again only when its `version` changes.
 * @typedef {{key: string, version?: unknown, build: () => HTMLElement}} Row
 */

/** Leaves unchanged rows in place, so that focus, selection and open cards survive a redraw. */
export class KeyedList {
  /** @type {Map<string, {version: unknown, element: HTMLElement}>} */
  #drawn = new Map();
  #parent;

  /** @param {HTMLElement} parent */
  constructor(parent) {
    this.#parent = parent;
  }

  /** @param {Row[]} rows */
  draw(rows) {
    const before = this.#drawn;
    this.#drawn = new Map();
    for (const { key, version, build } of rows) {
      const old = before.get(key);
      this.#drawn.set(key, old && old.version === version ? old : { version, element: build() });
    }
    /** @type {HTMLElement | undefined} */
    let focusedRow;
    for (const [key, old] of before) {
      const next = this.#drawn.get(key);
      if (old.element.contains(document.activeElement)) focusedRow = next?.element;
      if (next === old) continue;
      if (next) old.element.replaceWith(next.element);
      else old.element.remove();
    }
    let place = this.#parent.firstElementChild;
    for (const { element } of this.#drawn.values()) {
      if (element === place) place = place.nextElementSibling;
      else this.#parent.insertBefore(element, place);
    }
    // A row that is built again or moved loses the focus.
    if (focusedRow && !focusedRow.contains(document.activeElement))
      /** @type {HTMLElement | null} */ (focusedRow.querySelector("a, button, summary"))?.focus({
        preventScroll: true,
      });
  }
}

/** Draws once for all the calls before the next frame. @param {() => void} draw */
export function oncePerFrame(draw) {
  let frame = 0;
  return () => {
    frame ||= requestAnimationFrame(() => {
      frame = 0;
      draw();
    });
  };
}

/**
 * Replaces a select's options, unless they are unchanged, because replacing them closes an open list.
 * @param {HTMLSelectElement} select
 * @param {{value: string, label: string}[]} options
 * @param {string} chosen
 */
export function fillSelect(select, options, chosen) {
  const version = JSON.stringify([options, chosen]);
  if (select.dataset.version === version) return;
  select.dataset.version = version;
  select.replaceChildren(...options.map(({ value, label }) => h("option", { value }, label)));
  select.value = chosen;
}

/**
 * Enter sends, unless it ends an input method's composition, which Safari reports only as key code 229.
 * On a touch screen there is no Shift+Enter, so there Enter makes a new line.
 * @param {KeyboardEvent} event
 */
export function isSendKey(event) {
  if (event.key !== "Enter" || event.isComposing || event.keyCode === 229) return false;
  return event.ctrlKey || event.metaKey || (!event.shiftKey && !isTouchScreen());
}

export function isTouchScreen() {
  return matchMedia("(pointer: coarse)").matches;
}
