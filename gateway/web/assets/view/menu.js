/** @import {Action} from "./dom.js" */
import { connection } from "../state/connection.js";
import { button, h } from "./dom.js";

const MARGIN = 8;

/**
 * @param {Action[]} actions
 * @param {HTMLElement | {x: number, y: number}} place The button under which the menu opens, or a point.
 */
export function openMenu(actions, place) {
  const items = actions.filter(({ needs }) => !needs || connection.allows(needs)).map(button);
  const menu = h("dialog", { class: "menu" }, h("div", { role: "menu" }, ...items));
  for (const item of items) item.role = "menuitem";
  // The menu closes before the action runs, since that may move the focus. A click outside closes it too.
  menu.addEventListener("click", () => menu.close(), { capture: true });
  menu.oncontextmenu = (event) => event.preventDefault();
  menu.onclose = () => menu.remove();
  menu.onkeydown = (event) => {
    const usable = items.filter((item) => !item.disabled);
    const index = usable.findIndex((item) => item === document.activeElement);
    const next = { ArrowDown: index + 1, ArrowUp: index - 1, Home: 0, End: -1 }[event.key];
    if (next === undefined) return;
    event.preventDefault();
    usable.at(next % usable.length)?.focus();
  };
  document.body.append(menu);
  menu.showModal();

  const box = place instanceof HTMLElement ? place.getBoundingClientRect() : undefined;
  const { x, y } = box
    ? { x: box.right - menu.offsetWidth, y: box.bottom + MARGIN / 2 }
    : /** @type {{x: number, y: number}} */ (place);
  menu.style.left = `${Math.max(MARGIN, Math.min(x, innerWidth - menu.offsetWidth - MARGIN))}px`;
  menu.style.top = `${Math.max(MARGIN, Math.min(y, innerHeight - menu.offsetHeight - MARGIN))}px`;
}
