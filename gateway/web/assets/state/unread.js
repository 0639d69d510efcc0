// Results of jobs and hooks that the user has not read. The gateway keeps the mark, so every device has it.

/** @import {Session} from "./protocol.js" */
import { app } from "./app.js";
import { connection } from "./connection.js";

/** @param {Session} session */
export const isUnread = ({ unreadBy }) => unreadBy?.some((id) => id === connection.identity?.id) ?? false;

/** The session and version that were last marked as read. */
let marked = "";

function markOpenSessionRead() {
  const { info } = app.conversation;
  const version = `${info.key} ${info.updatedAt}`;
  if (document.hidden || !isUnread(info) || version === marked) return;
  if (!connection.online || !connection.allows("write")) return;
  marked = version;
  connection.request("sessions.patch", { key: info.key, unread: false }).catch(() => {
    // It is tried again at the page's next change.
    marked = "";
  });
}

export function startMarkingRead() {
  app.changed.on(markOpenSessionRead);
  document.addEventListener("visibilitychange", markOpenSessionRead);
}
