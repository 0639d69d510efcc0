// Signing in: with a link, a stored secret, a proxy's login or the form.

import { connection } from "../state/connection.js";
import { announceUser, storeSecret, storedSecret, reloadPage } from "../state/credential.js";
import { byId } from "./dom.js";
import { errorText } from "./toast.js";

const form = byId("sign-in", HTMLFormElement);
const input = byId("secret", HTMLInputElement);
const remember = byId("remember", HTMLInputElement);
const status = byId("sign-in-status", HTMLElement);
const problem = byId("sign-in-error", HTMLElement);

/** A new secret is stored only once it has worked, so that a bad link cannot replace a good secret. */
let unverifiedSecret = "";
let secret = "";

/** @param {string} given */
function signIn(given) {
  unverifiedSecret = secret = given;
  connection.start(secret);
}

/** Takes `#token=…` out of the address bar, and signs in with it. */
export function signInFromLink() {
  // A token may hold a "+", which in a query would stand for a space.
  const fragment = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B"));
  const token = fragment.get("token");
  if (token === null) return false;
  fragment.delete("token");
  history.replaceState(null, "", location.pathname + location.search + (fragment.size > 0 ? `#${fragment}` : ""));
  signIn(token);
  return true;
}

export const canSignOut = () => secret !== "";

/** @param {boolean} isIn */
function showApp(isIn) {
  byId("sign-in-screen", HTMLElement).hidden = isIn;
  byId("app", HTMLElement).hidden = !isIn;
}

export function startSignIn() {
  connection.authenticated.on((identity) => {
    if (unverifiedSecret) storeSecret(unverifiedSecret, remember.checked);
    unverifiedSecret = input.value = "";
    announceUser(identity);
    if (identity !== connection.identity) reloadPage();
  });
  connection.changed.on(() => {
    const why = connection.isFull ? "Too many connections are open (maxConnections)" : "The gateway cannot be reached";
    status.textContent = connection.online ? "" : `${why}. Trying again…`;
    if (connection.online) showApp(true);
  });
  connection.refused.on((error) => {
    showApp(false);
    document.title = "Claw Gateway";
    form.hidden = false;
    status.textContent = error.detail === "AUTH_USER_REFUSED" ? "You have no access." : "Sign in to start chatting.";
    const isAboutSecret = /^(AUTH_(TOKEN|PASSWORD)_MISMATCH|DEVICE_IDENTITY_REQUIRED)$/.test(error.detail);
    problem.textContent = isAboutSecret ? secret && "That token or password is not right." : errorText(error);
    input.select();
    input.focus();
  });
  form.onsubmit = (event) => {
    event.preventDefault();
    problem.textContent = "";
    signIn(input.value.trim());
  };
  if (signInFromLink()) return;
  secret = storedSecret();
  connection.start(secret);
}
