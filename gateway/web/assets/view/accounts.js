// Asks the user, above the message box, to connect the accounts that the agent lacks.

/** @import {Account} from "../state/accounts.js" */
import { connectButton } from "../panels/accounts.js";
import { accounts } from "../state/accounts.js";
import { app } from "../state/app.js";
import { connection } from "../state/connection.js";
import { userKey } from "../state/protocol.js";
import { load, save } from "../state/storage.js";
import { button, byId, h } from "./dom.js";
import { showingErrors, toast } from "./toast.js";

const list = byId("accounts", HTMLElement);

/** @param {Account} account */
function request({ server, state }) {
  if (state === "disconnected") return `Connect your ${server} account, so that the agent can use it.`;
  return state === "needs-scope"
    ? `${server} needs more access to your account.`
    : `Your sign-in at ${server} has ended.`;
}

function draw() {
  if (!connection.identity || !connection.allows("write")) return;
  const name = `accounts-put-off:${userKey(connection.identity)}`;
  /** @param {Account} account */
  const label = ({ server, state }) => `${state} ${server}`;
  const wanted = accounts.list.filter(({ state }) => state !== "connected");
  // What was put off is asked again once its state has changed.
  const putOff = wanted.map(label).filter((it) => load(name)?.includes(it));
  save(name, putOff.length > 0 ? putOff : null);
  const rows = wanted
    .filter((account) => !putOff.includes(label(account)))
    .map((account) => {
      const run = () => {
        save(name, [...putOff, label(account)]);
        draw();
      };
      return h(
        "li",
        {},
        h("span", {}, request(account)),
        connectButton(account),
        button({ label: "Not now", style: "quiet", run }),
      );
    });
  list.replaceChildren(...rows);
}

/** If it fails, the list stays as it is until the next reply. */
const refresh = () => accounts.refresh().catch(() => {});

export function startAccounts() {
  accounts.takeCallback();
  accounts.changed.on(draw);
  app.resumed.on(async () => {
    await showingErrors(async () => {
      const server = await accounts.complete();
      if (server) toast(`Your ${server} account is connected.`);
    });
    await refresh();
  });
  // A call may have found that an account has ended, or needs more access.
  connection.events.on(({ event, payload }) => {
    if (event === "chat" && payload.state === "final" && accounts.list.length > 0) refresh();
  });
}
