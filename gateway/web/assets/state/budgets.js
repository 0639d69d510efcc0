// How much of the user's monthly budgets is used.

/** @import {Result} from "./protocol.js" */
import { connection } from "./connection.js";
import { budgetName, budgetRenewal, budgetUsedUp } from "./refusals.js";
import { Signal, coalesced } from "./signals.js";

export const WARNING_PERCENT = 80;

/** @type {Result<"usage.list">["monthlyBudgets"]} */
let budgets = [];

/** @type {Signal} */
export const budgetsChanged = new Signal();

const refresh = coalesced(async () => {
  if (!connection.online || !connection.allows("read")) return;
  // After a failure the old figures stay, until the next reply.
  const usage = await connection.request("usage.list", { own: true, limit: 1 }).catch(() => undefined);
  budgets = usage?.monthlyBudgets ?? budgets;
  budgetsChanged.emit();
});

connection.changed.on(refresh);
connection.events.on(({ event, payload }) => {
  if (budgets.length > 0 && event === "chat" && ["final", "aborted", "error"].includes(payload.state)) refresh();
});
// Colleagues spend too, and a new month may have begun.
document.addEventListener("visibilitychange", () => budgets.length > 0 && !document.hidden && refresh());

/** About the budget that is nearest its limit, if it is near. */
export function budgetWarning() {
  const [fullest] = [...budgets].sort((one, other) => other.usedPercent - one.usedPercent);
  if (!fullest || fullest.usedPercent < WARNING_PERCENT) return "";
  const { holder, usedPercent, renewsAt } = fullest;
  if (usedPercent >= 100) return budgetUsedUp(holder, renewsAt);
  return `${budgetName(holder)} is ${usedPercent}% used. ${budgetRenewal(renewsAt)}.`;
}
