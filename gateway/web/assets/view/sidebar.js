// The agent's sessions. On a narrow screen it is a drawer.

/** @import {Session} from "../state/protocol.js" */
/** @import {Row} from "./dom.js" */
import { app, linkTo, mainKeyOf, titleOf } from "../state/app.js";
import { connection } from "../state/connection.js";
import { coalesced, sleep } from "../state/signals.js";
import { byId, eachFrame, fillSelect, h, iconButton, KeyedList } from "./dom.js";
import { age } from "./format.js";
import { openMenu } from "./menu.js";
import { newSession, sessionActions } from "./session-actions.js";

const PAGE_SESSIONS = 50;
/** A busy gateway changes some session all the time. */
const REFRESH_PAUSE_MS = 400;

const search = byId("search", HTMLInputElement);
const agent = byId("agent", HTMLSelectElement);
const more = byId("more-sessions", HTMLButtonElement);
const opener = byId("show-sidebar", HTMLButtonElement);
const list = new KeyedList(byId("sessions", HTMLElement));

/** @type {{sessions: Session[], hasMore: boolean, limitApplied: number, agentId?: string, search?: string}} */
let listed = { sessions: [], hasMore: false, limitApplied: 0 };
let limit = PAGE_SESSIONS;

const refresh = coalesced(async () => {
  const filter = { agentId: app.agentId, search: search.value.trim() };
  try {
    listed = { ...(await connection.request("sessions.list", { ...filter, limit })), ...filter };
  } catch {
    // The transcript tells of an outage, and the list is read again at the next change.
    return;
  }
  draw();
  await sleep(REFRESH_PAUSE_MS);
});

/** The main session leads, and the open one is there even before it is stored. */
function shownSessions() {
  const sessions = listed.agentId === app.agentId ? listed.sessions : [];
  if (listed.search) return sessions;
  const mainKey = mainKeyOf(app.agentId);
  const all = sessions.some(({ key }) => key === app.key) ? sessions : [app.conversation.info, ...sessions];
  return [all.find(({ key }) => key === mainKey) ?? { key: mainKey }, ...all.filter(({ key }) => key !== mainKey)];
}

function draw() {
  if (!app.key) return;
  const sessions = shownSessions();
  list.draw(rowsOf(sessions));
  byId("no-sessions", HTMLElement).hidden = sessions.length > 0;
  more.hidden = !listed.hasMore || listed.limitApplied < limit;
  const options = app.agents.map(({ id, name, identity }) => ({
    value: id,
    label: `${identity.emoji ?? ""} ${name ?? id}`.trim(),
  }));
  fillSelect(agent, options, app.agentId);
  agent.hidden = options.length < 2;
}

/** Newest first, under a heading for each age. @param {Session[]} sessions */
function rowsOf(sessions) {
  /** @type {Map<string, Row>} */
  const rows = new Map();
  for (const session of sessions) {
    const { key, updatedAt = Date.now(), hasActiveRun } = session;
    const heading = key !== mainKeyOf(app.agentId) && age(updatedAt);
    if (heading) rows.set(heading, { key: heading, build: () => h("li", { class: "age" }, heading) });
    rows.set(key, {
      key,
      version: [titleOf(session), session.sessionId, hasActiveRun, key === app.key].join(),
      build: () => row(session),
    });
  }
  return [...rows.values()];
}

/** @param {Session} session */
function row(session) {
  const { key, hasActiveRun } = session;
  const title = titleOf(session);
  const state = hasActiveRun && h("span", { class: "pulse", role: "img", "aria-label": "Running", title: "Running" });
  const link = h(
    "a",
    { href: linkTo(key), title, "aria-current": key === app.key ? "page" : undefined },
    h("span", { dir: "auto" }, title),
    state,
  );
  link.onclick = () => showSidebar(false);
  const menuButton = iconButton({
    label: `Actions for ${title}`,
    icon: "more",
    needs: "write",
    run: () => openMenu(sessionActions(session), menuButton),
  });
  return h("li", {}, link, menuButton);
}

/** @param {boolean} isShown */
export function showSidebar(isShown) {
  const wasShown = opener.ariaExpanded === "true";
  const isDrawer = opener.checkVisibility();
  opener.ariaExpanded = String(isShown && isDrawer);
  byId("app", HTMLElement).classList.toggle("drawer-open", isShown && isDrawer);
  byId("chat", HTMLElement).inert = isShown && isDrawer;
  if (isShown) byId("settings", HTMLElement).focus();
  else if (wasShown) opener.focus();
}

export function focusSearch() {
  showSidebar(true);
  search.focus();
}

export function startSidebar() {
  app.changed.on(eachFrame(draw));
  app.opened.on(() => {
    if (listed.agentId !== app.agentId) refresh();
  });
  connection.changed.on(() => connection.online && app.key && refresh());
  connection.events.on(({ event }) => event === "sessions.changed" && refresh());
  search.oninput = () => {
    limit = PAGE_SESSIONS;
    refresh();
  };
  more.onclick = () => {
    limit += PAGE_SESSIONS;
    refresh();
  };
  agent.onchange = () => app.open(mainKeyOf(agent.value));
  byId("new-session", HTMLButtonElement).onclick = () => {
    showSidebar(false);
    search.value = "";
    newSession();
    refresh();
  };
  opener.onclick = () => showSidebar(true);
  byId("scrim", HTMLElement).onclick = () => showSidebar(false);
  new ResizeObserver(() => opener.checkVisibility() || showSidebar(false)).observe(opener);
}
