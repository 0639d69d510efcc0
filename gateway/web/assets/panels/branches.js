import { app } from "../state/app.js";
import { connection } from "../state/connection.js";
import { button, h } from "../view/dom.js";
import { formatTime } from "../view/format.js";
import { closePanel, openSessionPanel } from "./panel.js";

/** @typedef {import("../state/protocol.js").Result<"sessions.branches.list">["branches"][number]} Branch */

export function openBranches() {
  const read = async () => (await connection.request("sessions.branches.list", { sessionKey: app.key })).branches;
  const about = "Editing a message or regenerating a reply starts a new branch, and keeps the old one here.";
  return openSessionPanel("Branches", read, (branches) => [
    h("p", { class: "hint" }, about),
    h("ul", { class: "cards" }, ...branches.map(card)),
  ]);
}

/** @param {Branch} branch */
function card({ leafEntryId, headline, messageCount, updatedAt, active }) {
  const run = async () => {
    await connection.request("sessions.branches.switch", { sessionKey: app.key, leafEntryId });
    closePanel();
  };
  const facts = [
    messageCount === 1 ? "1 message" : `${messageCount} messages`,
    updatedAt && formatTime(Date.parse(updatedAt)),
  ];
  return h(
    "li",
    { "aria-current": String(active) },
    h("p", { dir: "auto" }, headline || "(no text)"),
    h("p", { class: "hint" }, facts.filter(Boolean).join(" · ")),
    h(
      "div",
      { class: "buttons" },
      active
        ? h("span", { class: "mark" }, "Current")
        : connection.mayManage(app.conversation.info) &&
            button({ label: "Switch to this branch", needs: "write", run }),
    ),
  );
}
