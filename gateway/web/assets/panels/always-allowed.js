import { connection } from "../state/connection.js";
import { button, h } from "../view/dom.js";
import { formatTime } from "../view/format.js";
import { openPanel } from "./panel.js";

/** @typedef {import("../state/protocol.js").Result<"exec.approval.grants.list">["grants"][number]} Grant */

export function openAlwaysAllowed() {
  return openPanel("Always allowed", async () => {
    const { grants } = await connection.request("exec.approval.grants.list", {});
    const about = grants.length > 0 ? "These calls run without asking you. This holds for you alone." : "Nothing yet.";
    const cards = h("ul", { class: "cards grants" }, ...grants.map(card));
    return [h("div", { class: "panel-list" }, h("p", { class: "hint" }, about), cards)];
  });
}

/** @param {Grant} grant */
function card({ grantId, command, agentId, createdAtMs }) {
  const run = async () => {
    await connection.request("exec.approval.grants.revoke", { grantId });
    await openAlwaysAllowed();
  };
  return h(
    "li",
    {},
    h("pre", { dir: "ltr" }, command),
    h("p", { class: "hint" }, `Agent ${agentId} · ${formatTime(createdAtMs)}`),
    h("div", { class: "buttons" }, button({ label: "Take back", needs: "write", run })),
  );
}
