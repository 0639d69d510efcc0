// The dialog that makes or changes a scheduled job.

import { app } from "../state/app.js";
import { connection } from "../state/connection.js";
import { ask, field } from "../view/dialog.js";
import { h } from "../view/dom.js";

/** @typedef {import("../state/protocol.js").Result<"cron.get">} Job */

const REPEATS = {
  once: "Once",
  daily: "Every day",
  weekdays: "Every weekday",
  weekly: "Every week",
  interval: "At an interval",
  cron: "By a cron expression",
};
const DAYS = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];
const MINUTE_MS = 60_000;

/** @param {number | string} number */
const twoDigits = (number) => String(number).padStart(2, "0");

/** As a `datetime-local` input has it. @param {number} timestamp */
function localTime(timestamp) {
  const offset = new Date(timestamp).getTimezoneOffset() * MINUTE_MS;
  return new Date(timestamp - offset).toISOString().slice(0, 16);
}

/** What the dialog's inputs show for a schedule. @param {Job["schedule"] | undefined} schedule */
function valuesOf(schedule) {
  const at = localTime(Date.now() + 60 * MINUTE_MS);
  const tz = Intl.DateTimeFormat().resolvedOptions().timeZone;
  const usual = { repeat: "weekdays", at, time: "08:00", day: "1", minutes: "60", expr: "0 8 * * 1-5", tz };
  if (!schedule) return usual;
  if (schedule.kind === "at") return { ...usual, repeat: "once", at: localTime(Date.parse(schedule.at)) };
  if (schedule.kind === "every") return { ...usual, repeat: "interval", minutes: String(schedule.everyMs / MINUTE_MS) };
  const asCron = { ...usual, repeat: "cron", expr: schedule.expr, tz: schedule.tz };
  const [, minute, hour, days] = /^(\d+) (\d+) \* \* (\*|1-5|[0-6])$/.exec(schedule.expr) ?? [];
  if (!minute || !hour || !days) return asCron;
  const repeat = days === "*" ? "daily" : days === "1-5" ? "weekdays" : "weekly";
  return { ...asCron, repeat, time: `${twoDigits(hour)}:${twoDigits(minute)}`, day: repeat === "weekly" ? days : "1" };
}

/**
 * @param {[value: string, label: string][]} options
 * @param {string} chosen
 */
function select(options, chosen) {
  const element = h("select", {}, ...options.map(([value, label]) => h("option", { value }, label)));
  element.value = chosen;
  return element;
}

/** The inputs for a schedule, of which only those that fit the chosen kind are shown. @param {Job} [job] */
function scheduleInputs(job) {
  const values = valuesOf(job?.schedule);
  const repeat = select(Object.entries(REPEATS), values.repeat);
  const day = select(Object.entries(DAYS), values.day);
  const at = h("input", { type: "datetime-local", required: "", value: values.at });
  const time = h("input", { type: "time", required: "", value: values.time });
  const minutes = h("input", { type: "number", required: "", min: "0", step: "any", value: values.minutes });
  const expr = h("input", { required: "", value: values.expr });
  const tz = h("input", { required: "", value: values.tz });
  const byClock = ["daily", "weekdays", "weekly"];
  /** @type {[HTMLElement, string[]][]} */
  const fields = [
    [field("Date and time", at), ["once"]],
    [field("Day", day), ["weekly"]],
    [field("Time", time), byClock],
    [field("Minutes between runs", minutes), ["interval"]],
    [field("Expression", expr), ["cron"]],
    [field("Time zone", tz), [...byClock, "cron"]],
  ];
  const row = h("div", { class: "schedule-fields" });
  const show = () =>
    row.replaceChildren(...fields.filter(([, kinds]) => kinds.includes(repeat.value)).map(([it]) => it));
  repeat.onchange = show;
  show();
  const read = () => {
    if (repeat.value === "once") return { kind: "at", at: new Date(at.value).toISOString() };
    if (repeat.value === "interval") return { kind: "every", everyMs: Math.round(Number(minutes.value) * MINUTE_MS) };
    const [hour, minute] = time.value.split(":").map(Number);
    const days = { daily: "*", weekdays: "1-5" }[repeat.value] ?? day.value;
    return { kind: "cron", expr: repeat.value === "cron" ? expr.value : `${minute} ${hour} * * ${days}`, tz: tz.value };
  };
  return { elements: [field("Repeat", repeat), row], read };
}

/**
 * @param {Job | undefined} job
 * @param {() => unknown} done
 */
export function editJob(job, done) {
  const name = h("input", { maxlength: "200", value: job?.name });
  const message = h("textarea", {
    required: "",
    rows: "4",
    maxlength: "16000",
    placeholder: "Summarise my open tickets",
  });
  message.value = job?.payload.message ?? job?.payload.text ?? "";
  const { elements, read } = scheduleInputs(job);
  const atFirst = JSON.stringify(read());
  const declarationKey = String(Math.random());
  const run = () => {
    const fields = { name: name.value, payload: { message: message.value } };
    const schedule = read();
    if (!job) return connection.request("cron.add", { ...fields, schedule, agentId: app.agentId, declarationKey });
    // A schedule that is sent again would lose its seconds, or start its interval afresh.
    const patch = JSON.stringify(schedule) === atFirst ? fields : { ...fields, schedule };
    return connection.request("cron.update", { id: job.id, patch });
  };
  const body = [field("Name", name), field("What to do", message), ...elements];
  ask({ title: job ? "Edit schedule" : "New schedule", body, confirm: "Save", run, done });
}
