// The requests for approval that this user may answer, in all of their sessions.

/** @import {Params, Result} from "./protocol.js" */
import { app } from "./app.js";
import { connection, RequestError } from "./connection.js";
import { coalesced, sleep } from "./signals.js";

/** @typedef {Result<"exec.approval.list">[number]} Approval */

const RETRY_MS = 2000;

/** By id, oldest first. @type {Map<string, Approval>} */
let waiting = new Map();
/** What has happened since a list was asked for, which that list may not show yet. @type {(() => void)[] | undefined} */
let changesDuringLoad;

/** @param {string} key */
export function approvalsOf(key) {
  return [...waiting.values()].filter(({ request }) => request.sessionKey === key);
}

/**
 * @param {string} id
 * @param {Params<"exec.approval.resolve">["decision"]} decision
 */
export async function decide(id, decision) {
  try {
    await connection.request("exec.approval.resolve", { id, decision });
    apply(() => waiting.delete(id));
  } catch (error) {
    load();
    throw error;
  }
}

/** @param {() => void} change */
function apply(change) {
  change();
  changesDuringLoad?.push(change);
  app.changed.emit();
}

const load = coalesced(async () => {
  if (!connection.online || !connection.allows("write")) return;
  const changes = (changesDuringLoad = /** @type {(() => void)[]} */ ([]));
  try {
    // The whole list has a limit, so the open session is also asked for by itself.
    const filters = app.key ? [{ sessionKey: app.key }, {}] : [{}];
    const lists = await Promise.all(filters.map((filter) => connection.request("exec.approval.list", filter)));
    waiting = new Map(lists.flat().map((approval) => [approval.id, approval]));
    for (const change of changes) change();
    app.changed.emit();
  } catch (error) {
    if (error instanceof RequestError && error.isRetryable) sleep(RETRY_MS).then(load);
  } finally {
    changesDuringLoad = undefined;
  }
});

app.opened.on(load);
app.resumed.on(load);
connection.events.on(({ event, payload }) => {
  if (event === "exec.approval.requested") apply(() => waiting.set(payload.id, payload));
  if (event === "exec.approval.resolved") apply(() => waiting.delete(payload.id));
  // A run can end without its requests being resolved, as when an older pod resets its session.
  if (event === "sessions.changed" && payload.phase !== "start" && approvalsOf(payload.sessionKey).length > 0) load();
});
