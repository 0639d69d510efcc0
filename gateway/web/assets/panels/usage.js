/** @import {Result} from "../state/protocol.js" */
/** @import {Column} from "../view/table.js" */
import { connection } from "../state/connection.js";
import { budgetName, budgetRenewal } from "../state/refusals.js";
import { budgetBar } from "../view/budget.js";
import { h } from "../view/dom.js";
import { formatCount, formatMoney } from "../view/format.js";
import { table } from "../view/table.js";
import { openLivePanel } from "./panel.js";

/** @typedef {Result<"usage.list">["days"][number]} Day */

/** @type {Column<Day>[]} */
const COLUMNS = [
  ["Day (UTC)", ({ date }) => date],
  ["Models", ({ models }) => models.map(({ model }) => model).join(", "), "name"],
  ["Tokens", ({ totalTokens }) => formatCount(totalTokens), "number"],
  [
    "Cost",
    ({ cost, models }) => (models.every((it) => it.unpricedCalls === it.calls) ? "No price" : formatMoney(cost)),
    "number",
  ],
];

export function openUsage() {
  const content = h("div", { class: "panel-list" });
  return openLivePanel("Your usage", content, async () => {
    const { days, monthlyBudgets } = await connection.request("usage.list", { own: true });
    content.replaceChildren(
      h("ul", { class: "cards" }, ...monthlyBudgets.map(budgetCard)),
      days.length > 0 ? table("Your usage by day", COLUMNS, days) : h("p", { class: "hint" }, "Nothing yet."),
    );
  });
}

/** @param {Result<"usage.list">["monthlyBudgets"][number]} budget */
function budgetCard({ holder, usedPercent, renewsAt, spent = 0, limit }) {
  const used = limit === undefined ? `${usedPercent}%` : `${formatMoney(spent)} of ${formatMoney(limit)}`;
  return h(
    "li",
    {},
    h("strong", {}, budgetName(holder)),
    budgetBar(usedPercent / 100),
    h("p", { class: "hint" }, `${used} is used. ${budgetRenewal(renewsAt)}.`),
  );
}
