// The sidebar's rows for a search: each matching session, followed by its matching messages.

/** @import {Result, Session} from "../state/protocol.js" */
/** @import {Row} from "./dom.js" */
import { app, linkTo } from "../state/app.js";
import { h } from "./dom.js";
import { formatTime } from "./format.js";

/**
 * @typedef {Result<"sessions.search">} Found
 * @typedef {Found["results"][number]} Hit
 */

const PHRASE_CHARS = 16;

/**
 * @param {Found} found
 * @param {(session: Session) => Row} sessionRow
 * @returns {Row[]}
 */
export function searchRows({ sessions, results }, sessionRow) {
  return sessions.flatMap((session) => [
    sessionRow(session),
    ...results
      .filter(({ sessionKey }) => sessionKey === session.key)
      .map((hit) => ({
        key: `${hit.sessionKey} ${hit.messageId}`,
        version: JSON.stringify(hit),
        build: () => hitRow(hit),
      })),
  ]);
}

/** @param {Found} found */
export function searchNote({ sessions, indexing, truncated }) {
  if (indexing) return "Older messages are still being indexed, so some may be missing.";
  if (truncated) return "These are the newest matches. Add a word to find others.";
  return sessions.length === 0 ? "Nothing matches." : "";
}

/** @param {Hit} hit */
function hitRow({ sessionKey, messageId, timestamp, snippet, matches }) {
  const text = h("span", { dir: "auto" });
  let shown = 0;
  for (const [start, end] of matches) {
    text.append(snippet.slice(shown, start), h("mark", {}, snippet.slice(start, end)));
    shown = end;
  }
  text.append(snippet.slice(shown));
  const link = h("a", { href: linkTo(sessionKey, messageId), title: formatTime(timestamp ?? 0) }, text);
  const [start = 0, end = 0] = matches[0] ?? [];
  link.onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    app.open(sessionKey);
    // The longer phrase is more exact, but may hold Markdown that the rendered message lacks.
    app.jumpTo(messageId, [snippet.slice(start, end + PHRASE_CHARS), snippet.slice(start, end)]);
  };
  return h("li", { class: "hit" }, link);
}
