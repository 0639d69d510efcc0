// Turns the gateway's errors into sentences that say what happened and what to do about it.

/** @import {ErrorShape} from "./protocol.js" */

const DAY_MS = 24 * 60 * 60 * 1000;
const DAY_AND_TIME = new Intl.DateTimeFormat(undefined, { weekday: "long", hour: "numeric", minute: "2-digit" });
const DATE_AND_TIME = new Intl.DateTimeFormat(undefined, { dateStyle: "long", timeStyle: "short" });
const CHANGED = "This session has changed since the page showed it. Look at it again, then try once more.";

/** By the refusal's `reason`, its `limit` or its `code`. @type {Record<string, string | undefined>} */
const EXPLANATIONS = {
  "active-leaf-changed": CHANGED,
  "branch-not-found": CHANGED,
  "checkpoint-not-found": CHANGED,
  "entry-not-found": CHANGED,
  "session-changed": CHANGED,
  "file-read-only": "That is shared by your administrator, and cannot be changed or deleted.",
  maxConcurrentRuns: "Too many of your chats are being answered at once. This goes ahead when one of them ends.",
  maxStorageBytes:
    "Your storage is full. Delete sessions or files that you no longer need, or ask your administrator for more.",
  "missing-attachment": "A file of this message is no longer stored. Remove it, and attach it again.",
  MISSING_SCOPE: "Your account may not do that. Ask your administrator if you need it.",
  "not-owner": "Only the person who started this session, or an administrator, may do that.",
  "queue-full": "Too many messages are waiting in this session. This one follows when there is room.",
  "run-of-another-user": "Somebody else is waiting for a reply in this session. Try again when it has ended.",
  "send-policy": "An administrator has closed this session to new messages. Start a new session.",
  "session-busy": "A reply is still being written in this session. Wait for it or stop it, then try again.",
  "session-not-found": "This session has been deleted.",
};

/** Whose monthly budget it is: that of a `member`, a `tenant` or the `gateway`. @param {string} holder */
export function budgetName(holder) {
  return (
    { member: "Your monthly budget", gateway: "The gateway's monthly budget" }[holder] ??
    "Your account's monthly budget"
  );
}

/** @param {number} renewsAt */
export const budgetRenewal = (renewsAt) => `It is renewed on ${DATE_AND_TIME.format(renewsAt)}`;

/**
 * @param {string} holder
 * @param {number} renewsAt
 */
export function budgetUsedUp(holder, renewsAt) {
  return `${budgetName(holder)} is used up. ${budgetRenewal(renewsAt)}, or your administrator can raise it.`;
}

/** A refusal that has no explanation here keeps the gateway's words. @param {ErrorShape} error */
export function explainRefusal({ message, details = {} }) {
  const { reason = "", limit = "", code = "" } = details;
  return EXPLANATIONS[reason] ?? EXPLANATIONS[limit] ?? EXPLANATIONS[code] ?? explainFailure(message, Date.now());
}

/**
 * Matches on the message, because a run's error is stored without a code.
 * @param {string} message
 * @param {number} timestamp When it failed.
 */
export function explainFailure(message, timestamp) {
  const [, who, date] =
    /^(you|the tenant|the gateway) ha\w+ used \w+ monthlyBudget.* renewed on (\S+)/.exec(message) ?? [];
  if (who && date) return budgetUsedUp(who.replace("you", "member").replace("the ", ""), Date.parse(date));
  if (!message.startsWith("the tenant has used its dailyTokenBudget")) return message;
  const renewal = DAY_AND_TIME.format((Math.floor(timestamp / DAY_MS) + 1) * DAY_MS);
  return `The day's allowance of tokens is used up. It is renewed on ${renewal}, or your administrator can raise it.`;
}
