// The side panel, which shows one thing at a time.

/** @import {Child} from "../view/dom.js" */
import { app } from "../state/app.js";
import { coalesced } from "../state/signals.js";
import { byId, h } from "../view/dom.js";
import { errorText } from "../view/toast.js";

const panel = byId("panel", HTMLElement);
const body = byId("panel-body", HTMLElement);

/** @type {Element | null} */
let opener = null;
/** Updates the open panel, if it is one that follows the session. @type {(() => void) | undefined} */
let refresh;
let sessionVersion = "";

app.changed.on(() => {
  const { sessionId, activeLeafEntryId } = app.conversation.info;
  const version = `${sessionId} ${activeLeafEntryId}`;
  if (version !== sessionVersion) refresh?.();
  sessionVersion = version;
});

/**
 * @param {string} title
 * @param {() => Promise<Child[]>} load
 */
export async function openPanel(title, load) {
  if (!panel.contains(document.activeElement)) opener = document.activeElement;
  refresh = undefined;
  byId("panel-title", HTMLElement).textContent = title;
  const waiting = h("p", { class: "hint" }, "Loading…");
  body.replaceChildren(waiting);
  panel.hidden = false;
  panel.focus();
  const content = await load().catch((error) => [h("p", { class: "problem", role: "alert" }, errorText(error))]);
  // If another panel has been opened meanwhile, this replaces nothing.
  waiting.replaceWith(h("div", {}, ...content));
}

/**
 * A panel that lists something of the open session, and follows the session's changes.
 * @template Item
 * @param {string} title
 * @param {() => Promise<Item[]>} read
 * @param {(items: Item[]) => Child[]} draw
 */
export function openSessionPanel(title, read, draw) {
  const content = h("div", { class: "panel-list" });
  let drawn = "";
  const update = async () => {
    const items = app.conversation.info.sessionId ? await read() : [];
    if (JSON.stringify(items) === drawn) return;
    drawn = JSON.stringify(items);
    if (content.contains(document.activeElement)) panel.focus();
    content.replaceChildren(...h("div", {}, ...draw(items)).childNodes);
  };
  return openLivePanel(title, content, update);
}

/**
 * A panel whose `update` fills `content`, at first and whenever the open session's messages change.
 * @param {string} title
 * @param {HTMLElement} content
 * @param {() => Promise<unknown>} update
 */
export function openLivePanel(title, content, update) {
  const first = update();
  const opening = openPanel(title, () => first.then(() => [content]));
  // If an update fails, the panel keeps its content until the session changes again.
  refresh = coalesced(() => first.then(update).catch(() => {}));
  return opening;
}

export function closePanel() {
  refresh = undefined;
  const hadFocus = panel.contains(document.activeElement);
  panel.hidden = true;
  body.replaceChildren();
  if (hadFocus && opener instanceof HTMLElement) opener.focus();
}
