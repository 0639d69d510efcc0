// The secret that this browser keeps, and how its tabs hear of a sign-in or a sign-out.

/** @import {Identity} from "./protocol.js" */
import { connection } from "./connection.js";
import { userKey } from "./protocol.js";
import { load, save, watch } from "./storage.js";
import { clearOwn } from "./user-storage.js";

/** A tab that slept through a sign-out finds out here. @returns {string | null} */
function tabSecret() {
  const isCurrent = load("signed-out", "sessionStorage") === load("signed-out");
  return isCurrent ? load("secret", "sessionStorage") : null;
}

/** @returns {string} */
export const keptSecret = () => tabSecret() ?? load("secret") ?? "";

/**
 * @param {string} secret
 * @param {boolean} isForAllTabs
 */
export function keepSecret(secret, isForAllTabs) {
  save("secret", isForAllTabs ? secret : null);
  save("secret", isForAllTabs ? null : secret, "sessionStorage");
  save("signed-out", load("signed-out"), "sessionStorage");
}

/** Tells the tabs that share this one's sign-in whose it now is. @param {Identity} identity */
export function announceUser(identity) {
  if (!tabSecret()) save("signed-in", userKey(identity));
}

/** Leaves nothing of the user's in this browser, and ends every tab. */
export function signOut() {
  for (const name of ["secret", "signed-in"]) save(name, null);
  save("signed-out", Date.now());
  endTab();
}

function endTab() {
  clearOwn();
  save("secret", null, "sessionStorage");
  leave(() => location.replace(location.pathname));
}

/** Loads the page afresh, so that nothing of its user's stays in memory or on screen. */
export function restartPage() {
  leave(() => location.reload());
}

export let isLeaving = false;

/** @param {() => void} navigate */
function leave(navigate) {
  isLeaving = true;
  connection.stop();
  document.body.hidden = true;
  navigate();
}

watch("signed-out", endTab);
watch("signed-in", (key) => {
  const { identity } = connection;
  if (key && identity && !tabSecret() && key !== userKey(identity)) restartPage();
});
// The back button can bring a page back as it was, after its user has gone.
addEventListener("pageshow", ({ persisted }) => persisted && restartPage());
