// Signing in: with a link, a stored secret, the company's provider, a proxy's login or the form.

import { connection } from "../state/connection.js";
import {
  announceUser,
  hasCookie,
  reloadPage,
  restoreAddress,
  signInAgain,
  storeSecret,
  storedSecret,
} from "../state/credential.js";
import { byId } from "./dom.js";
import { errorText } from "./toast.js";

const form = byId("sign-in", HTMLFormElement);
const company = byId("company", HTMLElement);
const input = byId("secret", HTMLInputElement);
const toProvider = byId("company-sign-in", HTMLButtonElement);
const useToken = byId("use-token", HTMLButtonElement);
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
  // Any user can make a token of these kinds, and their link would have its reader type into their account.
  if (/cg[ps]1\./.test(token)) return false;
  signIn(token);
  return true;
}

export const canSignOut = () => secret !== "" || hasCookie();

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
    company.hidden = !error.signInUrl;
    form.hidden = !company.hidden && !secret;
    useToken.hidden = !form.hidden;
    status.textContent = error.detail === "AUTH_USER_REFUSED" ? "You have no access." : "Sign in to start chatting.";
    const isAboutSecret = /^(AUTH_(TOKEN|PASSWORD)_MISMATCH|DEVICE_IDENTITY_REQUIRED)$/.test(error.detail);
    problem.textContent = isAboutSecret ? secret && "That token or password is not right." : errorText(error);
    if (form.hidden && problem.textContent && error.detail !== "AUTH_SIGN_IN_ENDED")
      status.textContent = problem.textContent;
    input.select();
    (form.hidden ? toProvider : input).focus();
  });
  toProvider.onclick = signInAgain;
  useToken.onclick = () => {
    [form.hidden, useToken.hidden, problem.textContent] = [false, true, ""];
    input.focus();
  };
  form.onsubmit = (event) => {
    event.preventDefault();
    problem.textContent = "";
    signIn(input.value.trim());
  };
  restoreAddress();
  if (signInFromLink()) return;
  secret = storedSecret();
  connection.start(secret);
}
