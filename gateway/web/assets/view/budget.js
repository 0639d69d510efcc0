import { WARNING_PERCENT } from "../state/budgets.js";
import { bar } from "./charts.js";

/** @param {number} part 1 means that the budget is used up. */
export function budgetBar(part) {
  return bar(part, part >= 1 ? "budget-used" : part * 100 >= WARNING_PERCENT ? "budget-near" : "budget-fine");
}
