/** @import {Account} from "../state/accounts.js" */
import { accounts } from "../state/accounts.js";
import { button, h } from "../view/dom.js";
import { formatTime } from "../view/format.js";
import { openPanel } from "./panel.js";

const ABOUT =
  "The agent uses these as you, and only in turns that you start. In a shared session, others see the results.";

/** @type {Record<Account["state"], string>} */
const STATES = {
  connected: "Connected",
  disconnected: "Not connected",
  "needs-scope": "Needs more access",
  expired: "Your sign-in has ended",
  unreadable: "The gateway cannot read your sign-in. Tell your administrator, or connect again",
};

export function openAccounts() {
  return openPanel("Connected accounts", async () => {
    await accounts.refresh();
    const cards = h("ul", { class: "cards" }, ...accounts.list.map(card));
    return [h("div", { class: "panel-list" }, h("p", { class: "hint" }, ABOUT), cards)];
  });
}

/** @param {Account} account */
export function connectButton({ server, state }) {
  const label = state === "disconnected" ? "Connect" : "Connect again";
  return button({ label, needs: "write", run: () => accounts.connect(server) });
}

/** @param {Account} account */
function card(account) {
  const { server, state, connectedAt } = account;
  const run = async () => {
    await accounts.disconnect(server);
    await openAccounts();
  };
  return h(
    "li",
    {},
    h("strong", {}, server),
    h("p", { class: "hint" }, STATES[state], connectedAt ? ` · ${formatTime(connectedAt)}` : ""),
    h(
      "div",
      { class: "buttons" },
      connectButton(account),
      state !== "disconnected" && button({ label: "Disconnect", needs: "write", run }),
    ),
  );
}
