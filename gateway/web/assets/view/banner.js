// The line above the transcript, which shows a lasting state such as being offline.

/** @import {Action} from "./dom.js" */
import { openUsage } from "../panels/usage.js";
import { app } from "../state/app.js";
import { budgetWarning, budgetsChanged } from "../state/budgets.js";
import { connection } from "../state/connection.js";
import { reloadPage } from "../state/credential.js";
import { button, byId, oncePerFrame, h } from "./dom.js";
import { archiveAction } from "./session-actions.js";

const banner = byId("banner", HTMLElement);

/** @returns {[text: string, action?: Action]} */
function state() {
  const { info, wasDeleted } = app.conversation;
  if (connection.loginExpired)
    return ["Your sign-in has expired. Your draft is kept.", { label: "Sign in again", run: reloadPage }];
  if (!connection.online) {
    const why = connection.isFull ? "Too many connections are open (maxConnections)" : "Offline";
    return [`${why}, so the page is read-only. Reconnecting…`, { label: "Try now", run: () => connection.check() }];
  }
  if (wasDeleted) return ["This session has been deleted. What you send here starts a new one."];
  if (info.archived) return ["This session is archived.", connection.mayManage(info) ? archiveAction(info) : undefined];
  const warning = budgetWarning();
  return warning ? [warning, { label: "See your usage", run: openUsage }] : [""];
}

function draw() {
  const [text, action] = state();
  const version = app.key + text;
  if (banner.dataset.version === version) return;
  banner.dataset.version = version;
  banner.hidden = !text;
  banner.replaceChildren(h("span", {}, text), action ? button({ ...action, icon: undefined, style: "quiet" }) : "");
}

export function startBanner() {
  app.changed.on(oncePerFrame(draw));
  budgetsChanged.on(draw);
}
