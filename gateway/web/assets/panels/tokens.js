// The user's personal tokens.

import { connection } from "../state/connection.js";
import { copy } from "../view/clipboard.js";
import { ask, field } from "../view/dialog.js";
import { button, h } from "../view/dom.js";
import { formatTime } from "../view/format.js";
import { openPanel } from "./panel.js";

/** @typedef {import("../state/protocol.js").Result<"tokens.list">["tokens"][number]} Token */

const DAY_MS = 24 * 60 * 60 * 1000;
const LIFETIMES_DAYS = [7, 30, 90, 365];
/** @type {Record<string, string>} */
const ACCESS = { "operator.write": "Read and write", "operator.read": "Read only", "operator.admin": "Admin" };

/** @param {string} [secret] Of a token that has just been made. */
function show(secret) {
  return openPanel("Personal tokens", async () => {
    // The secret must be shown even if the list cannot be read, because there is no second chance.
    const listing = connection.request("tokens.list", {});
    const { tokens } = await (secret ? listing.catch(() => ({ tokens: [] })) : listing);
    return [
      h(
        "div",
        { class: "panel-list" },
        h("p", { class: "hint" }, "A token lets a script or another chat client act as you. Keep it like a password."),
        h("div", { class: "buttons" }, button({ label: "New token", icon: "plus", needs: "write", run: create })),
        h("ul", { class: "cards tokens" }, secret && secretCard(secret), ...tokens.map(card)),
      ),
    ];
  });
}

export const openTokens = () => show();

/** @param {string} secret */
function secretCard(secret) {
  return h(
    "li",
    { class: "new-token" },
    h("p", { role: "status" }, "Copy your new token now. It will not be shown again."),
    h("code", {}, secret),
    h("div", { class: "buttons" }, button({ label: "Copy", icon: "copy", run: () => copy(secret) })),
  );
}

/** @param {Token} token */
function card({ id, label, scopes, expiresAt, lastUsedAt }) {
  const revoke = () =>
    ask({
      title: "Revoke this token?",
      body: [h("p", {}, `Whatever uses “${label}” loses access, and so do the tokens that were made with it.`)],
      confirm: "Revoke",
      isDestructive: true,
      run: () => connection.request("tokens.revoke", { id }),
      done: openTokens,
    });
  const use = lastUsedAt ? `Last used ${formatTime(lastUsedAt)}` : "Never used";
  return h(
    "li",
    {},
    h("strong", { dir: "auto" }, label),
    h("p", { class: "hint" }, `${scopes.map((it) => ACCESS[it])} · Expires ${formatTime(expiresAt)} · ${use}`),
    h("div", { class: "buttons" }, button({ label: "Revoke", needs: "write", run: revoke })),
  );
}

function create() {
  const label = h("input", { required: "", maxlength: "100", placeholder: "What will use it?" });
  const offered = Object.entries(ACCESS).filter(([value]) => value !== "operator.admin" || connection.allows("admin"));
  const access = h("select", {}, ...offered.map(([value, text]) => h("option", { value }, text)));
  const days = h("select", {}, ...LIFETIMES_DAYS.map((it) => h("option", { value: String(it) }, `${it} days`)));
  days.value = "90";
  ask({
    title: "New token",
    body: [field("Name", label), field("Access", access), field("Expires after", days)],
    confirm: "Create",
    run: () =>
      connection.request("tokens.create", {
        label: label.value,
        scopes: [access.value],
        expiresAt: Date.now() + Number(days.value) * DAY_MS,
      }),
    done: ({ token }) => show(token),
  });
}
