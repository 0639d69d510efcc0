/** @import {Message, ToolCall} from "../state/protocol.js" */
import { readFullButton } from "../panels/reader.js";
import { app } from "../state/app.js";
import { connection } from "../state/connection.js";
import { backgroundRunOf, outputOf, wasDenied, withoutTerminalCodes } from "../state/protocol.js";
import { coalesced, sleep } from "../state/signals.js";
import { h } from "./dom.js";
import { shorten } from "./format.js";
import { icon } from "./icons.js";
import { errorText } from "./toast.js";

const POLL_MS = 700;
/** The arguments that say most about a call, best first. */
const MAIN_ARGUMENTS = ["url", "query", "pattern", "text", "path"];
/** @type {Record<string, string | undefined>} */
const BACKGROUND_STATES = { running: "Running", final: "Done", aborted: "Stopped", error: "Failed" };

/**
 * The rows whose card is open. It is kept here because a card is rebuilt when its state changes.
 * @type {Set<string>}
 */
const opened = new Set();

/**
 * A collapsible card with a call and its result. The result may not exist yet, and the call may not be loaded.
 * @param {string} key The key of the card's row.
 * @param {{call?: ToolCall, result?: Message, isRunning?: boolean, isWaiting?: boolean}} parts
 */
export function toolCard(key, { call, result, isRunning, isWaiting }) {
  const values = new Map(Object.entries(call?.arguments ?? {}));
  const candidates = [...MAIN_ARGUMENTS.map((name) => values.get(name)), ...values.values()];
  const mainArgument = candidates.find((value) => value && typeof value === "string");
  const state = h("span", { class: "tool-state" });
  const name = h("strong", {}, call?.name ?? result?.toolName);
  const output = h("pre", { tabindex: "0" });
  const card = h(
    "details",
    { class: "tool", open: opened.has(key) ? "" : undefined },
    h("summary", {}, icon("chevron"), name, h("code", {}, shorten(mainArgument ?? "", 200)), state),
    call && part("Input", h("pre", { tabindex: "0" }, JSON.stringify(call.arguments, null, 2))),
    result && part("Output", output),
    result?.__openclaw.truncated && readFullButton(result),
  );
  card.addEventListener("toggle", () => (card.open ? opened.add(key) : opened.delete(key)));

  /** @type {(label: string, text: string) => void} */
  const show = (label, text) => {
    state.textContent = state.dataset.state = label;
    if (output.textContent === text) return;
    const isAtEnd = output.scrollTop + output.clientHeight >= output.scrollHeight - 1;
    output.textContent = text;
    if (isAtEnd && output.isConnected) output.scrollTop = output.scrollHeight;
  };
  const runId = result && backgroundRunOf(result);
  if (runId) {
    show(isRunning ? "Running" : "", "");
    followBackgroundRun(card, runId, show);
  } else if (result) {
    show(wasDenied(result) ? "Not run" : result.isError ? "Failed" : "Done", outputOf(result) || "(empty)");
  } else {
    show(isWaiting ? "Waiting" : isRunning ? "Running" : "No result", "");
  }
  return card;
}

/**
 * @param {string} title
 * @param {HTMLElement} content
 */
function part(title, content) {
  return h("div", {}, h("p", { class: "tool-part" }, title), content);
}

/**
 * Fetches the command's output once, and then polls while the card is open and the command runs.
 * @param {HTMLDetailsElement} card
 * @param {string} runId
 * @param {(state: string, output: string) => void} show
 */
function followBackgroundRun(card, runId, show) {
  const params = { sessionKey: app.key, runId };
  /** The last output is kept, because the gateway loses it if the pod that runs the command dies. */
  let output = "";
  const follow = coalesced(async () => {
    do {
      const run = await connection.request("chat.background.get", params).catch(() => undefined);
      output = run?.output || output;
      if (run) show(BACKGROUND_STATES[run.state ?? ""] ?? "Ended", describe({ ...run, output }));
      if (run && (run.state !== "running" || !card.open)) return;
      await sleep(POLL_MS);
    } while (card.isConnected);
  });
  card.addEventListener("toggle", () => card.open && follow());
  follow();
}

/** @param {{state?: string, output?: string, errorMessage?: string}} run */
function describe({ state, output, errorMessage }) {
  if (!state) return "(The output is no longer kept.)";
  const text = withoutTerminalCodes(output ?? "").trimEnd();
  const outcome = state === "final" ? "Exit status 0" : errorMessage && errorText(errorMessage);
  return [text, outcome && `[${outcome}]`].filter(Boolean).join("\n") || "(No output so far.)";
}
