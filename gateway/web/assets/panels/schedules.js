// The user's scheduled jobs, and their recent runs.

import { linkTo } from "../state/app.js";
import { connection } from "../state/connection.js";
import { coalesced } from "../state/signals.js";
import { ask } from "../view/dialog.js";
import { button, h, KeyedList } from "../view/dom.js";
import { formatTime, shorten } from "../view/format.js";
import { openPanel } from "./panel.js";
import { editJob } from "./schedule-editor.js";

/** @typedef {import("../state/protocol.js").Result<"cron.get">} Job */
/** @typedef {import("../state/protocol.js").Result<"cron.runs">["entries"][number]} JobRun */

const RECENT_RUNS = 20;
const SHOWN_CHARS = 200;
const STATUS = { ok: "Done", error: "Failed", skipped: "Stopped" };

const jobCards = h("ul", { class: "cards", "aria-label": "Schedules" });
const runCards = h("ul", { class: "cards", "aria-label": "Recent runs" });
const [jobList, runList] = [new KeyedList(jobCards), new KeyedList(runCards)];
const about = h("p", { class: "hint" });
const runsHeading = h("h3", {}, "Recent runs");

async function readJobs() {
  /** @type {Job[]} */
  const jobs = [];
  for (let hasMore = true; hasMore;) {
    const page = await connection.request("cron.list", { includeDisabled: true, offset: jobs.length });
    jobs.push(...page.jobs);
    hasMore = page.hasMore;
  }
  return jobs;
}

async function update() {
  const [jobs, { entries }] = await Promise.all([readJobs(), connection.request("cron.runs", { limit: RECENT_RUNS })]);
  about.textContent =
    jobs.length > 0
      ? "They run even when this page is closed."
      : "Nothing is scheduled. You can also ask in a chat: “Remind me in 20 minutes”.";
  jobList.draw(jobs.map((job) => ({ key: job.id, version: JSON.stringify(job), build: () => jobCard(job) })));
  runList.draw(entries.map((run) => ({ key: run.runId, build: () => runCard(run) })));
  runsHeading.hidden = entries.length === 0;
}

// If an update fails, the panel keeps its content until the next one.
const refresh = coalesced(async () => {
  if (jobCards.isConnected && connection.online) await update().catch(() => {});
});
connection.events.on(({ event }) => event === "cron" && refresh());
connection.changed.on(refresh);

export function openSchedules() {
  return openPanel("Schedules", async () => {
    await update();
    const add = button({ label: "New schedule", icon: "plus", needs: "write", run: () => editJob(undefined, refresh) });
    return [
      h("div", { class: "panel-list" }, about, h("div", { class: "buttons" }, add), jobCards, runsHeading, runCards),
    ];
  });
}

/** @param {Job} job */
function jobCard(job) {
  const { id, name, enabled, schedule, state } = job;
  /** @type {(label: string, request: () => Promise<unknown>) => HTMLElement} */
  const action = (label, request) => button({ label, needs: "write", run: () => request().then(refresh) });
  const remove = () =>
    ask({
      title: "Delete this schedule?",
      body: [h("p", {}, `“${name}” will not run again. Its past results stay.`)],
      confirm: "Delete",
      isDestructive: true,
      run: () => connection.request("cron.remove", { id }),
      done: refresh,
    });
  const when = schedule.kind === "at" ? `Once, ${formatTime(Date.parse(schedule.at))}` : job.scheduleText;
  const next = state.nextRunAtMs ? `Next: ${formatTime(state.nextRunAtMs)}` : "Paused";
  return h(
    "li",
    {},
    h("strong", { dir: "auto" }, name),
    h("p", { dir: "auto" }, shorten(job.payload.message ?? job.payload.text ?? "", SHOWN_CHARS)),
    h("p", { class: "hint" }, when),
    h("p", { class: "hint" }, state.runningAtMs ? "Running" : next),
    state.lastStatus === "error" && h("p", { class: "problem" }, `The last run failed: ${state.lastError}`),
    h(
      "div",
      { class: "buttons" },
      !state.runningAtMs && action("Run now", () => connection.request("cron.run", { id })),
      action(enabled ? "Pause" : "Resume", () =>
        connection.request("cron.update", { id, patch: { enabled: !enabled } }),
      ),
      button({ label: "Edit", needs: "write", run: () => editJob(job, refresh) }),
      button({ label: "Delete", needs: "write", run: remove }),
    ),
  );
}

/** @param {JobRun} run */
function runCard({ jobName, status, runAtMs, sessionKey, summary, error }) {
  return h(
    "li",
    {},
    h("a", { href: linkTo(sessionKey), dir: "auto" }, jobName),
    h("p", { class: "hint" }, `${STATUS[status]} · ${formatTime(runAtMs)}`),
    h(
      "p",
      { class: status === "error" ? "problem" : undefined, dir: "auto" },
      shorten(summary ?? error ?? "", SHOWN_CHARS),
    ),
  );
}
