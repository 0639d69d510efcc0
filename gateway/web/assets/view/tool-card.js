/** @import {Message, ToolCall} from "../state/protocol.js" */
import { readWholeButton } from "../panels/reader.js";
import { textOf } from "../state/protocol.js";
import { h } from "./dom.js";
import { shorten } from "./format.js";
import { icon } from "./icons.js";

/**
 * A call and its result, folded. Either may be missing: not there yet, or on an older page.
 * @param {{call?: ToolCall, result?: Message, isRunning?: boolean}} parts
 */
export function toolCard({ call, result, isRunning }) {
  const gist = Object.values(call?.arguments ?? {}).find((value) => typeof value === "string");
  const state = result ? (result.isError ? "Failed" : "Done") : isRunning ? "Running" : "No result";
  const summary = h(
    "summary",
    {},
    icon("chevron"),
    h("strong", {}, call?.name ?? result?.toolName),
    h("code", {}, shorten(gist ?? "", 200)),
    h("span", { class: "tool-state", "data-state": state }, state),
  );
  /** @type {(title: string, text: string) => HTMLElement} */
  const part = (title, text) => h("section", {}, h("h3", {}, title), h("pre", {}, text));
  return h(
    "details",
    { class: "tool" },
    summary,
    call && part("Input", JSON.stringify(call.arguments, null, 2)),
    result && part("Output", textOf(result) || "(empty)"),
    result?.__openclaw.truncated && readWholeButton(result),
  );
}
