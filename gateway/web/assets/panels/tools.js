import { app } from "../state/app.js";
import { connection } from "../state/connection.js";
import { draftOf } from "../state/drafts.js";
import { h } from "../view/dom.js";
import { errorText } from "../view/toast.js";
import { openPanel } from "./panel.js";

/**
 * @typedef {{label: string, tools: {id: string, description: string}[]}} Group
 * @typedef {{groups: Group[], notices?: {message: string}[]}} Listing
 */

export function openTools() {
  const params = { sessionKey: app.key, allowMissing: true, model: draftOf(app.key).model };
  return openPanel("Tools", () =>
    Promise.all([
      section(
        "Available right now",
        "What the model can call in this session.",
        connection.request("tools.effective", params),
      ),
      section(
        "Catalog",
        "What this gateway can offer. The configuration decides which are turned on.",
        connection.request("tools.catalog", { agentId: app.agentId }),
      ),
    ]),
  );
}

/**
 * @param {string} title
 * @param {string} about
 * @param {Promise<Listing>} request
 */
async function section(title, about, request) {
  const content = await request.then(listing, (error) => [h("p", { class: "problem" }, errorText(error))]);
  return h(
    "section",
    { class: "tools", "aria-label": title },
    h("h3", {}, title),
    h("p", { class: "hint" }, about),
    ...content,
  );
}

/** @param {Listing} result */
function listing({ groups, notices = [] }) {
  const filled = groups.filter(({ tools }) => tools.length > 0);
  return [
    ...notices.map(({ message }) => h("p", { class: "notice" }, message)),
    ...filled.flatMap(({ label, tools }) => [
      h("h4", {}, label),
      h("dl", {}, ...tools.map(({ id, description }) => h("div", {}, h("dt", {}, id), h("dd", {}, description)))),
    ]),
    filled.length === 0 && h("p", {}, "No tools."),
  ];
}
