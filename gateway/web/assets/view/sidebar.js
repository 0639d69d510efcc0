// The list of the agent's sessions. On a narrow screen it is a drawer.

/** @import {Session} from "../state/protocol.js" */
/** @import {Row} from "./dom.js" */
/** @import {Found} from "./search-results.js" */
import { openSchedules } from "../panels/schedules.js";
import { app, linkTo, mainKeyOf, titleOf } from "../state/app.js";
import { approvalsOf } from "../state/approvals.js";
import { connection } from "../state/connection.js";
import { draftChanged, draftOf, hasDraft, keysWithDrafts } from "../state/drafts.js";
import { outbox } from "../state/outbox.js";
import { coalesced, sleep } from "../state/signals.js";
import { isUnread } from "../state/unread.js";
import { byId, oncePerFrame, fillSelect, h, iconButton, KeyedList } from "./dom.js";
import { ageHeading, shorten } from "./format.js";
import { openMenu } from "./menu.js";
import { searchNote, searchRows } from "./search-results.js";
import { newSession, sessionActions } from "./session-actions.js";
import { errorText, toast } from "./toast.js";

const PAGE_SESSIONS = 50;
const MAX_PINNED = 200;
const MAX_HITS = 50;
const TITLE_CHARS = 60;
/** Limits how often the list is read, because sessions change all the time on a busy gateway. */
const REFRESH_PAUSE_MS = 400;

const search = byId("search", HTMLInputElement);
const agent = byId("agent", HTMLSelectElement);
const more = byId("more-sessions", HTMLButtonElement);
const opener = byId("show-sidebar", HTMLButtonElement);
const archive = byId("archived", HTMLButtonElement);
const note = byId("sessions-note", HTMLElement);
const list = new KeyedList(byId("sessions", HTMLElement));

/** @type {{sessions: Session[], hasMore: boolean, agentId?: string, archived?: boolean}} */
let listed = { sessions: [], hasMore: false };
/** Set while the search box has a query. @type {Found | undefined} */
let found;
let limit = PAGE_SESSIONS;
let showsArchived = false;

const refresh = coalesced(async () => {
  const query = search.value.trim();
  try {
    found = query
      ? await connection.request("sessions.search", { query, agentId: app.agentId, limit: MAX_HITS })
      : undefined;
    if (!query) listed = await readList();
  } catch (error) {
    // The list is read again at the next change, and the banner tells of an outage.
    if (query && connection.online) toast(errorText(error), "problem");
    return;
  }
  draw();
  if (found?.indexing) refresh();
  await sleep(REFRESH_PAUSE_MS);
});

/** Pinned sessions have their own request, because they come first however old they are. */
async function readList() {
  const filter = { agentId: app.agentId, archived: showsArchived };
  const [pinned, others] = await Promise.all([
    connection.request("sessions.list", { ...filter, pinned: true, limit: MAX_PINNED }),
    connection.request("sessions.list", { ...filter, pinned: false, limit }),
  ]);
  const hasMore = others.hasMore && others.limitApplied >= limit;
  return { sessions: [...pinned.sessions, ...others.sessions], hasMore, ...filter };
}

/**
 * The main session comes first. The open session and those with unsent text are listed even if they are not stored.
 * @returns {[heading: string, session: Session][]}
 */
function shownSessions() {
  const sessions = listed.agentId === app.agentId ? listed.sessions : [];
  if (listed.archived) return sessions.map((session) => ["Archived", session]);
  const mainKey = mainKeyOf(app.agentId);
  const isUnlisted = (/** @type {string} */ key) => key !== mainKey && sessions.every((session) => session.key !== key);
  const drafts = [...new Set([...keysWithDrafts(), ...outbox.sessionKeys])].filter(
    (key) => key !== app.key && key.startsWith(`agent:${app.agentId}:`) && isUnlisted(key),
  );
  const { info } = app.conversation;
  const others = [
    ...(isUnlisted(app.key) && !info.archived ? [info] : []),
    ...sessions.filter(({ key }) => key !== mainKey),
  ];
  /** @type {(heading: string, session: Session) => [string, Session]} */
  const under = (heading, session) => [heading, session];
  return [
    under("", sessions.find(({ key }) => key === mainKey) ?? { key: mainKey }),
    ...others.filter(({ pinned }) => pinned).map((session) => under("Pinned", session)),
    ...drafts.map((key) => under("Drafts", { key, displayName: draftTitle(key) })),
    ...others
      .filter(({ pinned }) => !pinned)
      .map((session) => under(ageHeading(session.updatedAt ?? Date.now()), session)),
  ];
}

/** @param {string} key */
function draftTitle(key) {
  const [unsent] = outbox.of(key);
  const { text, uploads } = unsent ? { text: unsent.send.message, uploads: unsent.uploads } : draftOf(key);
  return shorten(text.trim(), TITLE_CHARS) || uploads[0]?.fileName;
}

function draw() {
  if (!app.key) return;
  const rows = found ? searchRows(found, sessionRow) : listRows();
  list.draw(rows);
  note.textContent = found ? searchNote(found) : rows.length === 0 ? "No session is archived." : "";
  more.hidden = found !== undefined || !listed.hasMore;
  archive.ariaPressed = String(showsArchived);
  const options = app.agents.map(({ id, name, identity }) => ({
    value: id,
    label: `${identity.emoji ?? ""} ${name ?? id}`.trim(),
  }));
  fillSelect(agent, options, app.agentId);
  agent.hidden = options.length < 2;
}

function listRows() {
  /** @type {Map<string, Row>} */
  const rows = new Map();
  for (const [heading, session] of shownSessions()) {
    if (heading) rows.set(heading, { key: heading, build: () => h("li", { class: "age" }, heading) });
    rows.set(session.key, sessionRow(session));
  }
  return [...rows.values()];
}

/**
 * @param {Session} session
 * @returns {Row}
 */
function sessionRow(session) {
  const { key, sessionId, hasActiveRun, pinned, archived } = session;
  const version = [
    titleOf(session),
    sessionId,
    hasActiveRun,
    pinned,
    archived,
    key === app.key,
    isUnread(session),
    outbox.needsAttention(key),
    approvalsOf(key).length > 0,
  ].join();
  return { key, version, build: () => sessionItem(session) };
}

/** @param {Session} session */
function sessionItem(session) {
  const { key, sessionId, hasActiveRun } = session;
  const title = titleOf(session);
  const state = hasActiveRun && h("span", { class: "pulse", role: "img", "aria-label": "Running", title: "Running" });
  const link = h(
    "a",
    { href: linkTo(key), title, "aria-current": key === app.key ? "page" : undefined },
    h("span", { dir: "auto" }, title),
    isUnread(session) && h("span", { class: "mark mark-unread" }, "Unread"),
    outbox.needsAttention(key) && h("span", { class: "mark mark-problem" }, "Not sent"),
    approvalsOf(key).length > 0 ? h("span", { class: "mark needs-approval" }, "Approve?") : state,
  );
  const menuButton = iconButton({
    label: `Actions for ${title}`,
    icon: "more",
    needs: "read",
    run: () => openMenu(sessionActions(session), menuButton),
  });
  return h("li", {}, link, (sessionId || (key !== app.key && hasDraft(key))) && menuButton);
}

/** @param {boolean} archived */
function showList(archived) {
  [showsArchived, limit, search.value] = [archived, PAGE_SESSIONS, ""];
  refresh();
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
  const drawSoon = oncePerFrame(draw);
  app.changed.on(drawSoon);
  draftChanged.on(drawSoon);
  app.opened.on(() => {
    if (listed.agentId !== app.agentId) refresh();
  });
  connection.changed.on(() => connection.online && app.key && refresh());
  connection.events.on(({ event }) => event === "sessions.changed" && refresh());
  search.oninput = refresh;
  archive.onclick = () => showList(!showsArchived);
  byId("sessions", HTMLElement).onclick = ({ target }) => {
    if (target instanceof Element && target.closest("a")) showSidebar(false);
  };
  more.onclick = () => {
    limit += PAGE_SESSIONS;
    refresh();
  };
  agent.onchange = () => app.open(mainKeyOf(agent.value));
  byId("new-session", HTMLButtonElement).onclick = () => {
    showSidebar(false);
    newSession();
    showList(false);
  };
  byId("schedules", HTMLButtonElement).onclick = () => {
    showSidebar(false);
    openSchedules();
  };
  opener.onclick = () => showSidebar(true);
  byId("scrim", HTMLElement).onclick = () => showSidebar(false);
  new ResizeObserver(() => opener.checkVisibility() || showSidebar(false)).observe(opener);
}
