/** @import {Result} from "../state/protocol.js" */
/** @import {Column} from "../view/table.js" */
import { connection } from "../state/connection.js";
import { h } from "../view/dom.js";
import { PAGE_ROWS, pagedList, searchBox } from "./list.js";

/** @typedef {Result<"audit.search">["records"][number]} AuditRecord */

const TIME = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

/** @type {Column<AuditRecord>[]} */
const COLUMNS = [
  ["Time", ({ at }) => TIME.format(at)],
  ["Action", ({ action }) => h("code", {}, action)],
  ["Actor", ({ actor }) => actor, "name"],
  ["Tenant", ({ tenant }) => tenant, "name"],
  ["Session", ({ sessionKey }) => sessionKey, "name"],
  ["Details", ({ details }) => describe(details), "name"],
];

/** @param {unknown} details */
function describe(details) {
  const text = (/** @type {unknown} */ value) => (typeof value === "string" ? value : JSON.stringify(value));
  return Object.entries(details ?? {})
    .map(([name, value]) => `${name}: ${text(value)}`)
    .join(", ");
}

export function auditSection() {
  const [action, actor, tenant] = [searchBox("Action"), searchBox("Actor"), searchBox("Tenant's full name")];
  return pagedList({
    title: "Audit log",
    about: "Newest first. Reading this log is recorded in it too.",
    empty: "No record matches.",
    filters: [action, actor, tenant],
    columns: COLUMNS,
    keyOf: ({ id }) => String(id),
    read: async (/** @type {number | undefined} */ before) => {
      const filter = { action: action.value, actor: actor.value, ofTenant: tenant.value.trim() || undefined };
      const { records, nextBefore } = await connection.request("audit.search", { ...filter, before, limit: PAGE_ROWS });
      return { items: records, next: nextBefore };
    },
  }).element;
}
