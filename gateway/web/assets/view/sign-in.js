// Getting in: by a link, a remembered secret, a proxy's word or the form.

import { app } from "../state/app.js";
import { connection } from "../state/connection.js";
import { outbox } from "../state/outbox.js";
import { load, namesStarting, save } from "../state/storage.js";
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

/** @returns {string} */
const keptSecret = () => load("secret", "sessionStorage") ?? load("secret") ?? "";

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

/** Leaves nothing of the user's in this browser. */
export function signOut() {
  for (const name of ["secret", ...namesStarting("draft:"), ...namesStarting("outbox:")]) save(name, null);
  save("secret", null, "sessionStorage");
  location.replace(location.pathname);
}

/** @param {boolean} isIn */
function showApp(isIn) {
  byId("door", HTMLElement).hidden = isIn;
  byId("app", HTMLElement).hidden = !isIn;
}

export function startSignIn() {
  connection.changed.on(() => {
    status.textContent = connection.online ? "" : "The gateway cannot be reached. Trying again…";
    if (!connection.online) return;
    if (untried) {
      if (untried !== keptSecret()) outbox.holdBack("it was written under another sign-in");
      save("secret", remember.checked ? untried : null);
      save("secret", remember.checked ? null : untried, "sessionStorage");
      // What the page shows was read with another credential, which may be another user's.
      if (app.key) location.reload();
    }
    untried = input.value = "";
    showApp(true);
  });
  connection.refused.on((error) => {
    showApp(false);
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
