/** @import {Result} from "../state/protocol.js" */
/** @import {Column} from "../view/table.js" */
import { connection } from "../state/connection.js";
import { sleep } from "../state/signals.js";
import { button, h } from "../view/dom.js";
import { formatTime } from "../view/format.js";
import { toast } from "../view/toast.js";
import { PAGE_ROWS, pagedList, searchBox } from "./list.js";

/** @typedef {Result<"runs.list">["runs"][number]} Run */

const REFRESH_MS = 3000;
/** @type {Record<string, string | undefined>} */
const WORDS = {
  turn: "Reply",
  compaction: "Summary",
  background: "Command",
  running: "Running",
  queued: "Queued",
  waiting: "Waiting for approval",
};

export function runsSection() {
  const tenant = searchBox("Tenant's full name");
  const stop = async (/** @type {number} */ id) => {
    const { aborted } = await connection.request("runs.abort", { id });
    toast(aborted ? "Stopped" : "It had already ended");
    await list.reload();
  };
  /** @type {Column<Run>[]} */
  const columns = [
    ["Tenant", (run) => run.tenant, "name"],
    ["User", ({ user }) => user, "name"],
    ["Agent", ({ agentId }) => agentId],
    ["Kind", ({ kind }) => WORDS[kind] ?? kind],
    ["State", ({ state }) => h("span", { class: "mark" }, WORDS[state])],
    ["Since", ({ acceptedAt }) => formatTime(acceptedAt)],
    ["Actions", ({ id }) => button({ label: "Stop", style: "danger", run: () => stop(id) }), "row-action"],
  ];
  const list = pagedList({
    title: "Live runs",
    about: "Oldest first. The list keeps itself up to date.",
    empty: "Nothing is running.",
    filters: [tenant],
    columns,
    keyOf: ({ id }) => String(id),
    read: async (/** @type {number | undefined} */ after) => {
      const ofTenant = tenant.value.trim() || undefined;
      const { runs, nextAfter } = await connection.request("runs.list", { ofTenant, after, limit: PAGE_ROWS });
      return { items: runs, next: nextAfter };
    },
  });
  refreshWhileShown(list);
  return list.element;
}

/** @param {{element: HTMLElement, reload: () => Promise<void>}} list */
async function refreshWhileShown({ element, reload }) {
  for (await sleep(REFRESH_MS); element.isConnected; await sleep(REFRESH_MS)) if (!document.hidden) await reload();
}
