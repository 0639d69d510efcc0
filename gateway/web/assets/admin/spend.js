// A month's spend, by day, model and tenant.

/** @import {Result} from "../state/protocol.js" */
/** @import {Child} from "../view/dom.js" */
/** @import {Column} from "../view/table.js" */
import { connection } from "../state/connection.js";
import { budgetBar } from "../view/budget.js";
import { bar, COLOURS, seriesStyle, stackedColumns } from "../view/charts.js";
import { button, h } from "../view/dom.js";
import { formatCount, formatMoney } from "../view/format.js";
import { table } from "../view/table.js";
import { errorText, toast } from "../view/toast.js";
import { saveCsv } from "./csv.js";

/** @typedef {Result<"usage.report">} Report */
/** @typedef {Report["days"][number]} ModelDay */
/** @typedef {Omit<ModelDay, "date" | "model">} Sums */

const MONTHS_OFFERED = 14;
const TOP_TENANTS = 10;
const MAX_TENANTS = 50_000;
const MONTH = new Intl.DateTimeFormat(undefined, { month: "long", year: "numeric", timeZone: "UTC" });
const SUMS = /** @type {const} */ (["calls", "unpricedCalls", "totalTokens", "cost"]);

export function spendSection() {
  const now = new Date();
  const months = Array.from({ length: MONTHS_OFFERED }, (_, ago) => {
    const first = new Date(Date.UTC(now.getUTCFullYear(), now.getUTCMonth() - ago));
    return h("option", { value: first.toISOString().slice(0, 7) }, MONTH.format(first));
  });
  const month = h("select", { "aria-label": "Month" }, ...months);
  const content = h("div", { class: "report" });
  const load = async () => {
    const waiting = h("p", { class: "hint" }, "Loading…");
    content.replaceChildren(waiting);
    const reading = connection.request("usage.report", { month: month.value, limit: TOP_TENANTS });
    // If another month has been chosen meanwhile, this replaces nothing.
    waiting.replaceWith(
      ...(await reading.then(draw, (error) => [h("p", { class: "problem", role: "alert" }, errorText(error))])),
    );
  };
  month.onchange = load;
  load();
  const about = h("p", { class: "hint" }, "In the currency of the models' prices. Days and months are in UTC.");
  const details = button({ label: "Every user's days as CSV", icon: "download", run: () => saveDetails(month.value) });
  return h(
    "section",
    {},
    h("header", {}, h("div", {}, h("h2", {}, "Spend"), about), h("div", { class: "filters" }, month, details)),
    content,
  );
}

/** @param {ModelDay[]} rows */
function sum(rows) {
  const total = { calls: 0, unpricedCalls: 0, totalTokens: 0, cost: 0 };
  for (const row of rows) for (const field of SUMS) total[field] += row[field];
  return total;
}

/** @param {Report} report */
function draw(report) {
  if (report.days.length === 0) return [h("p", { class: "notice" }, "No model was called in this month.")];
  const models = [...new Set(report.days.map(({ model }) => model))]
    .map((model) => ({ model, ...sum(report.days.filter((day) => day.model === model)) }))
    .sort((one, other) => other.cost - one.cost || other.totalTokens - one.totalTokens);
  const unpriced = models.filter(({ unpricedCalls }) => unpricedCalls > 0).map(({ model }) => model);
  const advice = `Calls without a price are not in these amounts: ${unpriced.join(", ")}. Set each model's cost in the config.`;
  return [
    figures(report),
    ...(unpriced.length > 0 ? [h("p", { class: "notice" }, advice)] : []),
    byDay(
      report,
      models.map(({ model }) => model),
    ),
    h("div", { class: "pair" }, byModel(report, models), byTenant(report)),
  ];
}

/** @param {Report} report */
function figures({ cost, monthlyBudget, days }) {
  const figure = (/** @type {string} */ name, /** @type {Child[]} */ ...value) =>
    h("div", {}, h("dt", {}, name), h("dd", {}, ...value));
  const { calls, totalTokens } = sum(days);
  const budget =
    monthlyBudget === null
      ? ["None"]
      : [formatMoney(monthlyBudget), budgetBar(monthlyBudget ? cost / monthlyBudget : 1)];
  return h(
    "dl",
    { class: "figures" },
    figure("Spent", formatMoney(cost)),
    figure("The gateway's budget", ...budget),
    figure("Model calls", calls.toLocaleString()),
    figure("Tokens", formatCount(totalTokens)),
  );
}

/**
 * @param {string} title
 * @param {() => unknown} save
 * @param {Child[]} content
 */
function card(title, save, ...content) {
  const download = button({ label: "CSV", icon: "download", style: "quiet", run: save });
  return h(
    "section",
    { class: "card", "aria-label": title },
    h("header", {}, h("h3", {}, title), download),
    ...content,
  );
}

/** @type {Column<Sums>[]} */
const SUM_COLUMNS = [
  ["Calls", ({ calls }) => calls.toLocaleString(), "number"],
  ["Tokens", ({ totalTokens }) => formatCount(totalTokens), "number"],
  ["Cost", ({ cost }) => formatMoney(cost), "number"],
];

/**
 * @param {Report} report
 * @param {string[]} models The costliest first.
 */
function byDay({ month, days, cost }, models) {
  const first = new Date(month);
  const length = new Date(Date.UTC(first.getUTCFullYear(), first.getUTCMonth() + 1, 0)).getUTCDate();
  const series = models.length > COLOURS + 1 ? [...models.slice(0, COLOURS), "Others"] : models;
  const columns = Array.from({ length }, (_, index) => {
    const name = `${month}-${String(index + 1).padStart(2, "0")}`;
    const rows = days.filter(({ date }) => date === name);
    const costOf = (/** @type {number} */ place) =>
      sum(rows.filter(({ model }) => Math.min(models.indexOf(model), COLOURS) === place)).cost;
    return { name, tick: String(index + 1), values: series.map((_, place) => costOf(place)) };
  });
  const label = `Spend for each day of ${MONTH.format(first)}, ${formatMoney(cost)} in all. The figures follow as a table.`;
  /** @type {Column<ModelDay>[]} */
  const fields = [["Day", ({ date }) => date], ["Model", ({ model }) => model, "name"], ...SUM_COLUMNS];
  return card(
    "By day",
    () => saveCsv(`spend-${month}-by-day`, ["date", "model", ...SUMS], days),
    stackedColumns({ label, series, columns, format: formatMoney }),
    h("details", {}, h("summary", {}, "Show as a table"), table("Spend by day", fields, days)),
  );
}

/**
 * @param {Report} report
 * @param {(Sums & {model: string})[]} models
 */
function byModel({ month, cost }, models) {
  /** @type {Column<(typeof models)[number]>[]} */
  const columns = [
    ["Model", ({ model }) => model, "name"],
    ...SUM_COLUMNS,
    ["Share", (it) => share(it.cost, cost, models, seriesStyle(models.indexOf(it))), "share"],
  ];
  const save = () => saveCsv(`spend-${month}-by-model`, ["model", ...SUMS], models);
  return card("By model", save, table("Spend by model", columns, models));
}

/** @param {Report} report */
function byTenant({ month, cost, tenants, hasMoreTenants }) {
  /** @type {Column<Report["tenants"][number]>[]} */
  const columns = [
    ["Tenant", ({ tenant }) => tenant, "name"],
    ["Cost", (it) => formatMoney(it.cost), "number"],
    ["Share", (it) => share(it.cost, cost, tenants, seriesStyle(COLOURS)), "share"],
  ];
  const save = async () => {
    const all = await connection.request("usage.report", { month, limit: MAX_TENANTS });
    saveCsv(`spend-${month}-by-tenant`, ["tenant", "cost"], all.tenants);
    if (all.hasMoreTenants) toast(`The file has only the first ${MAX_TENANTS.toLocaleString()} tenants.`, "problem");
  };
  const more =
    hasMoreTenants && h("p", { class: "hint" }, `The ${TOP_TENANTS} that have spent the most. The CSV has all.`);
  return card("By tenant", save, table("Spend by tenant", columns, tenants), more);
}

/**
 * @param {number} cost
 * @param {number} total
 * @param {{cost: number}[]} ranking The costliest comes first, and gets the full bar.
 * @param {string} style
 */
function share(cost, total, [costliest], style) {
  const part = total ? cost / total : 0;
  return h(
    "div",
    {},
    bar(cost / (costliest?.cost ?? 0), style),
    h("span", {}, part.toLocaleString(undefined, { style: "percent" })),
  );
}

/** @param {string} month */
async function saveDetails(month) {
  /** @type {Result<"usage.export">["rows"]} */
  const rows = [];
  /** @type {string | null | undefined} */
  let after;
  while (after !== null) {
    /** @type {Result<"usage.export">} */
    const page = await connection.request("usage.export", { month, after });
    rows.push(...page.rows);
    after = page.nextAfter;
    if (page.hasMore) toast(`Read ${rows.length.toLocaleString()} rows so far…`);
  }
  const tokens = /** @type {const} */ (["input", "output", "cacheRead", "cacheWrite", "estimated"]);
  saveCsv(`spend-${month}`, ["date", "tenant", "user", "model", "calls", "unpricedCalls", ...tokens, "cost"], rows);
}
