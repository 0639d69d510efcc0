// Completion of slash commands in the message box.

/** @import {Command} from "../state/protocol.js" */
import { app } from "../state/app.js";
import { editDraft } from "../state/drafts.js";
import { byId, h } from "./dom.js";

const input = byId("message", HTMLTextAreaElement);
const list = byId("commands", HTMLElement);

/** @type {Command[]} */
let matches = [];
let chosen = 0;

export function drawCommands() {
  const typed = /^\/(\w*)$/.exec(input.value)?.[1]?.toLowerCase();
  matches = typed === undefined ? [] : app.commands.filter(({ name }) => name.startsWith(typed) && name !== typed);
  choose(0);
}

/** @param {number} index */
function choose(index) {
  chosen = index;
  list.hidden = matches.length === 0;
  const options = matches.map((command, at) => {
    const attributes = { id: `command-${at}`, role: "option", "aria-selected": String(at === chosen) };
    const option = h("li", attributes, h("code", {}, `/${command.name}`), h("span", {}, command.description));
    option.onmousedown = (event) => {
      event.preventDefault();
      complete(command);
    };
    return option;
  });
  list.replaceChildren(...options);
  input.setAttribute("aria-activedescendant", options[chosen]?.id ?? "");
}

/** @param {Command} command */
function complete({ name, acceptsArgs }) {
  editDraft(app.key, { text: `/${name}${acceptsArgs ? " " : ""}` });
}

/**
 * @param {KeyboardEvent} event
 * @returns {boolean} Whether the key was for the list.
 */
export function handleCommandKey(event) {
  const command = matches[chosen];
  if (!command || event.shiftKey) return false;
  if (event.key === "Enter" || event.key === "Tab") complete(command);
  else if (event.key === "ArrowDown") choose((chosen + 1) % matches.length);
  else if (event.key === "ArrowUp") choose((chosen || matches.length) - 1);
  else if (event.key === "Escape") {
    matches = [];
    choose(0);
  } else return false;
  event.preventDefault();
  return true;
}
