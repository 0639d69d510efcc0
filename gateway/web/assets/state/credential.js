// Stores the token or password in the browser, and tells other tabs of a sign-in or a sign-out.

/** @import {Identity} from "./protocol.js" */
import { connection } from "./connection.js";
import { userKey } from "./protocol.js";
import { load, save, watch } from "./storage.js";
import { clearOwn } from "./user-storage.js";

/** This tab's own secret, unless another tab has signed out since it was stored. @returns {string | null} */
function tabSecret() {
  const isCurrent = load("signed-out", "sessionStorage") === load("signed-out");
  return isCurrent ? load("secret", "sessionStorage") : null;
}

/** @returns {string} */
export const storedSecret = () => tabSecret() ?? load("secret") ?? "";

/**
 * @param {string} secret
 * @param {boolean} isForAllTabs
 */
export function storeSecret(secret, isForAllTabs) {
  save("secret", isForAllTabs ? secret : null);
  save("secret", isForAllTabs ? null : secret, "sessionStorage");
  save("signed-out", load("signed-out"), "sessionStorage");
}

/** Tells the tabs that share this tab's credential which user is now signed in. @param {Identity} identity */
export function announceUser(identity) {
  if (!tabSecret()) save("signed-in", userKey(identity));
}

/** Goes to the company's sign-in if there is one. A proxy asks for its login when the page is loaded. */
export function signInAgain() {
  const url = connection.signInUrl;
  if (!url) return reloadPage();
  storeSecret("", true);
  // The gateway is not told where to return to, so no link can make it redirect elsewhere.
  save("return-to", location.hash, "sessionStorage");
  leave(() => location.assign(url));
}

/** Puts back the address that the user had before `signInAgain`. */
export function restoreAddress() {
  const hash = load("return-to", "sessionStorage");
  save("return-to", null, "sessionStorage");
  if (hash && !location.hash) history.replaceState(null, "", hash);
}

export const hasCookie = () => connection.hello?.auth.method === "sign-in";

/** Ends the sign-in, removes the user's secret and drafts from this browser, and signs out every tab. */
export async function signOut() {
  if (hasCookie()) {
    const answer = await fetch("auth/sign-out", { method: "POST" }).catch(() => undefined);
    if (!answer?.ok && answer?.status !== 401) throw new Error("You are still signed in. Try again in a moment.");
  }
  for (const name of ["secret", "signed-in"]) save(name, null);
  save("signed-out", Date.now());
  signOutTab();
}

function signOutTab() {
  clearOwn();
  save("secret", null, "sessionStorage");
  leave(() => location.replace(location.pathname));
}

/** Reloads the page, so that none of the user's data stays in memory or on screen. */
export function reloadPage() {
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

watch("signed-out", signOutTab);
watch("signed-in", (key) => {
  const { identity } = connection;
  if (key && identity && !tabSecret() && key !== userKey(identity)) reloadPage();
});
// The back button can restore a cached page after its user has signed out.
addEventListener("pageshow", ({ persisted }) => persisted && reloadPage());
