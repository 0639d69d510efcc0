/** @import {Result} from "../state/protocol.js" */
/** @import {Column} from "../view/table.js" */
import { connection } from "../state/connection.js";
import { budgetBar } from "../view/budget.js";
import { ask, field } from "../view/dialog.js";
import { button, h } from "../view/dom.js";
import { formatBytes, formatMoney, formatTime } from "../view/format.js";
import { toast } from "../view/toast.js";
import { PAGE_ROWS, pagedList, searchBox } from "./list.js";

/** @typedef {Result<"tenants.list">["tenants"][number]} Tenant */

export function tenantsSection() {
  const search = searchBox("Search tenants");
  /** @type {Column<Tenant>[]} */
  const columns = [
    ["Tenant", ({ tenant }) => tenant, "name"],
    ["Users", ({ users }) => users.toLocaleString(), "number"],
    ["Sessions", ({ sessions }) => sessions.toLocaleString(), "number"],
    ["Stored", ({ storedBytes }) => formatBytes(storedBytes), "number"],
    ["This month", ({ cost }) => formatMoney(cost), "number"],
    ["Budget", budgetOf, "number"],
    ["Last active", ({ lastActiveAt }) => lastActiveAt !== null && formatTime(lastActiveAt)],
    [
      "Actions",
      (tenant) => button({ label: "Erase", style: "danger", run: () => askToErase(tenant, () => list.reload()) }),
      "row-action",
    ],
  ];
  const list = pagedList({
    title: "Tenants",
    about: "Each person or team that has a user or stores anything.",
    empty: "No tenant matches.",
    filters: [search],
    columns,
    keyOf: ({ tenant }) => tenant,
    read: async (/** @type {string | undefined} */ after) => {
      const { tenants, nextAfter } = await connection.request("tenants.list", {
        search: search.value,
        after,
        limit: PAGE_ROWS,
      });
      return { items: tenants, next: nextAfter };
    },
  });
  return list.element;
}

/** @param {Tenant} tenant */
function budgetOf({ cost, monthlyBudget }) {
  if (monthlyBudget === null) return "None";
  return h("div", {}, formatMoney(monthlyBudget), budgetBar(monthlyBudget ? cost / monthlyBudget : 1));
}

/**
 * @param {Tenant} listed
 * @param {() => unknown} reload
 */
function askToErase({ tenant, sessions, storedBytes }, reload) {
  const typed = h("input", { autocomplete: "off", spellcheck: "false", required: "" });
  const amount = `${sessions.toLocaleString()} ${sessions === 1 ? "session" : "sessions"}, ${formatBytes(storedBytes)}`;
  const about = `This removes all of its sessions, files, memory and credentials (${amount}). It cannot be undone.`;
  ask({
    title: `Erase ${tenant}?`,
    body: [
      h("p", {}, about),
      h("p", {}, "Its users can still sign in, unless you disable them."),
      field("Type the tenant's name", typed),
    ],
    confirm: "Erase",
    isDestructive: true,
    run: async () => {
      if (typed.value.trim() !== tenant) throw new Error(`That is not this tenant's name, which is ${tenant}.`);
      return connection.request("tenants.erase", { tenant });
    },
    done: ({ done }) => {
      toast(done ? `Erased ${tenant}` : `${tenant} is being erased`);
      reload();
    },
  });
}
