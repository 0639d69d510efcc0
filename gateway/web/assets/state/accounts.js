// The user's own accounts at MCP servers, and the trip to a server's provider and back.

/** @import {Result} from "./protocol.js" */
import { connection } from "./connection.js";
import { Signal } from "./signals.js";
import { load, save } from "./storage.js";

/** @typedef {Result<"mcp.accounts.list">["accounts"][number]} Account */

/** What the provider has sent the user back with. @type {{answer: URLSearchParams, proof?: string} | undefined} */
let callback;

export const accounts = {
  /** @type {Account[]} */
  list: [],
  /** @type {Signal<void>} */
  changed: new Signal(),

  async refresh() {
    this.list = (await connection.request("mcp.accounts.list", {})).accounts;
    this.changed.emit();
  },

  /** Leaves the page. Only this tab has the proof that lets it finish. @param {string} server */
  async connect(server) {
    const { url, proof } = await connection.request("mcp.accounts.connect", { server });
    save("connecting", { proof, hash: location.hash }, "sessionStorage");
    location.assign(url);
  },

  /** @param {string} server */
  async disconnect(server) {
    await connection.request("mcp.accounts.disconnect", { server });
    await this.refresh();
  },

  /** Takes `#account=…` out of the address bar, and puts back the session that was open. */
  takeCallback() {
    const query = new URLSearchParams(location.hash.slice(1)).get("account");
    if (query === null) return;
    const { proof, hash = "" } = load("connecting", "sessionStorage") ?? {};
    save("connecting", null, "sessionStorage");
    history.replaceState(null, "", location.pathname + hash);
    callback = { answer: new URLSearchParams(query), proof };
  },

  /** The server's name, if the user has just come back from its provider. */
  async complete() {
    if (!callback) return undefined;
    const { answer, proof } = callback;
    callback = undefined;
    const [state, code, iss] = ["state", "code", "iss"].map((name) => answer.get(name) || undefined);
    if (!state) throw new Error("The provider did not finish the sign-in. Connect again.");
    return (await connection.request("mcp.accounts.complete", { state, code, iss, proof })).server;
  },
};
