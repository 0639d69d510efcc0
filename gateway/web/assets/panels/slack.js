// Linking a Slack account, by the link or the code that the app has sent, and undoing that.

import { connection } from "../state/connection.js";
import { load, save } from "../state/storage.js";
import { ask, field } from "../view/dialog.js";
import { button, h } from "../view/dom.js";
import { showingErrors } from "../view/toast.js";
import { openPanel } from "./panel.js";

const PENDING = "slack-link";

export let hasSlack = false;

export function startSlack() {
  takeCodeFromAddress();
  addEventListener("hashchange", takeCodeFromAddress);
  connection.changed.on(() => {
    if (!connection.online) return;
    connection.request("slack.links.list", {}).then(
      ({ enabled, links }) => (hasSlack = enabled || links.length > 0),
      () => {},
    );
    offerPending();
  });
}

/** The code is kept in the tab, because signing in may leave the page. */
function takeCodeFromAddress() {
  const code = new URLSearchParams(location.hash.slice(1)).get("slackLink");
  if (!code) return;
  save(PENDING, code, "sessionStorage");
  history.replaceState(null, "", location.pathname + location.search);
  if (connection.online) offerPending();
}

function offerPending() {
  const code = load(PENDING, "sessionStorage");
  if (!code) return;
  save(PENDING, null, "sessionStorage");
  showingErrors(async () => confirmLink(code, await connection.request("slack.links.preview", { code })));
}

/**
 * @param {string} code
 * @param {{name: string}} account
 */
function confirmLink(code, { name }) {
  ask({
    title: "Link this Slack account?",
    body: [
      h("p", {}, h("strong", {}, name)),
      h("p", {}, `It will be able to chat as ${connection.identity?.name}, with your files, memory and budget.`),
      h("p", {}, "Go on only if the account is yours. If somebody sent you this link, cancel."),
    ],
    confirm: "Link",
    run: () => connection.request("slack.links.confirm", { code }),
    done: openSlack,
  });
}

function enterCode() {
  const input = h("input", { required: "", autocomplete: "off" });
  ask({
    title: "Link a Slack account",
    body: [field("The code that the app sent you", input)],
    confirm: "Next",
    run: () => connection.request("slack.links.preview", { code: input.value }),
    done: (account) => confirmLink(input.value, account),
  });
}

export function openSlack() {
  return openPanel("Slack", async () => {
    const { links } = await connection.request("slack.links.list", {});
    const about =
      links.length > 0
        ? "These Slack accounts can chat as you."
        : "No account is linked. One with your email address needs no link. From any other, write to the app in Slack to get one.";
    const enter = h("div", { class: "buttons" }, button({ label: "Enter a code", needs: "write", run: enterCode }));
    const cards = h("ul", { class: "cards" }, ...links.map(card));
    return [h("div", { class: "panel-list" }, h("p", { class: "hint" }, about), cards, enter)];
  });
}

/** @param {{account: string, name: string}} link */
function card({ account, name }) {
  const run = async () => {
    await connection.request("slack.links.remove", { account });
    await openSlack();
  };
  return h(
    "li",
    {},
    h("p", {}, name),
    h("div", { class: "buttons" }, button({ label: "Unlink", needs: "write", run })),
  );
}
