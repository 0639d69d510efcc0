// Getting in: by a link, a remembered secret, a proxy's word or the form.

import { connection } from "../state/connection.js";
import { announceUser, keepSecret, keptSecret, restartPage } from "../state/credential.js";
import { byId } from "./dom.js";
import { sentence } from "./toast.js";

const form = byId("sign-in", HTMLFormElement);
const input = byId("secret", HTMLInputElement);
const remember = byId("remember", HTMLInputElement);
const status = byId("door-status", HTMLElement);
const problem = byId("sign-in-error", HTMLElement);

/** It is kept only once it has worked, so that a bad link cannot replace a good secret. */
let untried = "";
let secret = "";

/** @param {string} given */
function signIn(given) {
  untried = secret = given;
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
  byId("door", HTMLElement).hidden = isIn;
  byId("app", HTMLElement).hidden = !isIn;
}

export function startSignIn() {
  connection.admitted.on((identity) => {
    if (untried) keepSecret(untried, remember.checked);
    untried = input.value = "";
    announceUser(identity);
    if (identity !== connection.identity) restartPage();
  });
  connection.changed.on(() => {
    status.textContent = connection.online ? "" : "The gateway cannot be reached. Trying again…";
    if (connection.online) showApp(true);
  });
  connection.refused.on((error) => {
    showApp(false);
    document.title = "Claw Gateway";
    form.hidden = false;
    status.textContent = "Sign in to start chatting.";
    const isAboutSecret = /^(AUTH_(TOKEN|PASSWORD)_MISMATCH|DEVICE_IDENTITY_REQUIRED)$/.test(error.detail);
    problem.textContent = isAboutSecret ? secret && "That token or password is not right." : sentence(error);
    input.select();
    input.focus();
  });
  form.onsubmit = (event) => {
    event.preventDefault();
    problem.textContent = "";
    signIn(input.value.trim());
  };
  if (signInFromLink()) return;
  secret = keptSecret();
  connection.start(secret);
}
