// The scrolling transcript. Only a window of the loaded messages is in the document, so its cost is
// the same however long the session is and however far back the user has read.

/** @import {Message} from "../state/protocol.js" */
import { app } from "../state/app.js";
import { PAGE_MESSAGES } from "../state/history.js";
import { button, byId, oncePerFrame, h, KeyedList } from "./dom.js";
import { storedRows, unstoredRows } from "./rows.js";
import { showingErrors, toast } from "./toast.js";

const WINDOW_MESSAGES = PAGE_MESSAGES * 4;
/** The window moves when the user scrolls to within this many screens of either end. */
const SCREENS_AHEAD = 1.5;
const BOTTOM_SLACK_PX = 24;

const scroller = byId("transcript", HTMLElement);
const content = byId("rows", HTMLElement);
const latest = byId("latest", HTMLButtonElement);
const list = new KeyedList(content);

/** The window's newest message. Without one, the window reaches to the end. @type {Message | undefined} */
let lastShown;
/** Whether the view sticks to the bottom as the transcript grows. */
let following = true;
let lastScrollTop = 0;
/** What to scroll to, once it is loaded. @type {{messageId: string, phrases: string[]} | undefined} */
let jumpTarget;

function bounds() {
  const { messages } = app.conversation;
  const end = (lastShown && messages.lastIndexOf(lastShown) + 1) || messages.length;
  return { messages, start: Math.max(0, end - WINDOW_MESSAGES), end };
}

const reachesEnd = () => !lastShown && !app.conversation.history.hasNewer;
const distanceToBottom = () => scroller.scrollHeight - scroller.clientHeight - scroller.scrollTop;

function draw() {
  const { conversation } = app;
  const { history } = conversation;
  if (jumpTarget && history.requested) return;
  const { messages, start, end } = bounds();
  // After a switch of branch the message being read is gone, so the view goes to the bottom.
  if (lastShown && messages[end - 1] !== lastShown) following = true;
  if (end === messages.length) lastShown = undefined;
  const rows = storedRows(conversation, messages.slice(start, end));
  if (start > 0 || history.hasOlder)
    rows.unshift({ key: "older", build: () => h("p", { class: "older hint" }, "Loading earlier messages…") });
  else if (history.startsAtReset) rows.unshift({ key: "earlier", build: earlierButton });
  if (reachesEnd()) rows.push(...unstoredRows(conversation));
  keepingScrollPosition(() => list.draw(rows));
  if (jumpTarget) scrollToTarget(jumpTarget);
  afterScroll();
}

function earlierButton() {
  const run = async () => {
    await app.conversation.showEarlier();
    scroller.focus();
  };
  return h("p", { class: "older" }, button({ label: "Show earlier messages", needs: "read", run }));
}

/** @param {{messageId: string, phrases: string[]}} place */
function scrollToTarget({ messageId, phrases }) {
  const found = [...content.querySelectorAll("article")].find(({ dataset }) => dataset.id === messageId);
  jumpTarget = undefined;
  content.querySelector(".jump-target")?.classList.remove("jump-target");
  if (!found) {
    toast("That message is no longer in this conversation.", "problem");
    return goToLatest();
  }
  found.classList.add("jump-target");
  found.tabIndex = -1;
  found.focus({ preventScroll: true });
  const match = phrases.map((phrase) => rangeOf(phrase, found)).find(Boolean);
  if (match) {
    // Only the search match is selected. It is the last phrase, and the others begin with it.
    match.setEnd(match.startContainer, match.startOffset + (phrases.at(-1)?.length ?? 0));
    getSelection()?.removeAllRanges();
    getSelection()?.addRange(match);
  }
  const offset = (match ?? found).getBoundingClientRect().top - scroller.getBoundingClientRect().top;
  scroller.scrollTop += offset - scroller.clientHeight / 4;
  lastScrollTop = scroller.scrollTop;
  following = reachesEnd() && distanceToBottom() < 1;
}

/**
 * @param {string} phrase
 * @param {Element} within
 */
function rangeOf(phrase, within) {
  const texts = document.createTreeWalker(within, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    const start = texts.currentNode.nodeValue?.indexOf(phrase) ?? -1;
    if (start < 0) continue;
    const range = new Range();
    range.setStart(texts.currentNode, start);
    range.setEnd(texts.currentNode, start + phrase.length);
    return range;
  }
}

/** Safari has no scroll anchoring, so the page does its own. @param {() => void} change */
function keepingScrollPosition(change) {
  if (following) {
    change();
    scrollToBottom();
    return;
  }
  const rows = /** @type {HTMLElement[]} */ ([...content.querySelectorAll(":scope > :not(.older)")]);
  const top = scroller.scrollTop;
  const anchors = rows
    .filter((row) => row.offsetTop + row.offsetHeight > top)
    .map((row) => ({ row, before: row.offsetTop }));
  change();
  const anchor = anchors.find(({ row }) => row.isConnected);
  const shift = anchor ? anchor.row.offsetTop - anchor.before : 0;
  if (shift !== 0) scroller.scrollTop = top + shift;
  lastScrollTop = scroller.scrollTop;
}

function scrollToBottom() {
  scroller.scrollTop = scroller.scrollHeight;
  lastScrollTop = scroller.scrollTop;
}

function afterScroll() {
  latest.hidden = following;
  const { messages, start, end } = bounds();
  const [above, below] = [scroller.scrollTop, distanceToBottom()];
  const ahead = scroller.clientHeight * SCREENS_AHEAD;
  if (above < ahead && start === 0) showingErrors(() => app.conversation.loadOlder());
  // The distance is capped, or on a tall screen both ends would be near and the window would move back and forth.
  const near = Math.min(ahead, (above + below) / 4);
  if (above < near && start > 0) moveWindow(messages[end - Math.min(start, PAGE_MESSAGES) - 1]);
  else if (below < near && lastShown) moveWindow(messages[end + PAGE_MESSAGES]);
  else if (below < ahead && !lastShown && !reachesEnd()) app.conversation.load("newer");
}

/** @param {Message | undefined} newest */
function moveWindow(newest) {
  lastShown = newest;
  drawSoon();
}

const drawSoon = oncePerFrame(draw);

export function goToLatest() {
  [following, jumpTarget] = [true, undefined];
  if (app.conversation.history.hasNewer) app.conversation.load("latest");
  moveWindow(undefined);
}

export function startTranscript() {
  app.changed.on(drawSoon);
  app.opened.on(() => {
    list.draw([]);
    goToLatest();
  });
  app.jumpRequested.on((place) => {
    [jumpTarget, following, lastShown] = [place, false, undefined];
  });
  latest.onclick = goToLatest;
  const size = () => `${scroller.clientWidth} ${scroller.clientHeight}`;
  let lastSize = size();
  scroller.addEventListener("scroll", () => {
    // A resize also fires a scroll event, which does not mean that the user scrolled up.
    if (size() !== lastSize) return;
    if (distanceToBottom() < BOTTOM_SLACK_PX && reachesEnd() && scroller.scrollTop >= lastScrollTop) following = true;
    else if (scroller.scrollTop < lastScrollTop && distanceToBottom() > 1) following = false;
    lastScrollTop = scroller.scrollTop;
    afterScroll();
  });
  // The view stops following the bottom, so that an opening card stays under the pointer.
  content.addEventListener("click", ({ target }) => {
    if (target instanceof Element && target.closest("summary") && scroller.scrollHeight > scroller.clientHeight)
      following = false;
  });
  const resizes = new ResizeObserver(() => {
    lastSize = size();
    if (following) scrollToBottom();
    else if (!jumpTarget && reachesEnd() && distanceToBottom() < 1) following = true;
    latest.hidden = following;
  });
  resizes.observe(content);
  resizes.observe(scroller);
}
