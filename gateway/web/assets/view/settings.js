/** @import {Action} from "./dom.js" */
import { openAccounts } from "../panels/accounts.js";
import { openAlwaysAllowed } from "../panels/always-allowed.js";
import { accounts } from "../state/accounts.js";
import { openTokens } from "../panels/tokens.js";
import { isGatewayAdmin, openAdmin } from "../admin/admin.js";
import { hasSlack, openSlack } from "../panels/slack.js";
import { openUsage } from "../panels/usage.js";
import { connection } from "../state/connection.js";
import { signOut } from "../state/credential.js";
import { load, save } from "../state/storage.js";
import { byId } from "./dom.js";
import { openMenu } from "./menu.js";
import { downloadMyData } from "./my-data.js";
import { canSignOut } from "./sign-in.js";

const THEMES = { system: "Match the system", light: "Light", dark: "Dark" };

/** @param {string} theme */
function setTheme(theme) {
  document.documentElement.dataset.theme = theme;
  save("theme", theme);
}

export function startSettings() {
  setTheme(load("theme") ?? "system");
  connection.authenticated.on(({ name, tenant }) => {
    const account = byId("account", HTMLElement);
    account.textContent = `Signed in as ${name}`;
    account.title = `${name}, in the tenant ${tenant}`;
  });
  const opener = byId("settings", HTMLButtonElement);
  opener.onclick = () => {
    /** @type {Action[]} */
    const actions = Object.entries(THEMES).map(([theme, label]) => ({
      label,
      icon: "check",
      style: theme === document.documentElement.dataset.theme ? undefined : "unchosen",
      run: () => setTheme(theme),
    }));
    if (accounts.list.length > 0)
      actions.push({ label: "Connected accounts", icon: "layers", needs: "write", run: openAccounts });
    if (isGatewayAdmin()) actions.push({ label: "Administration", icon: "layers", run: openAdmin });
    actions.push({ label: "Your usage", icon: "chart", needs: "read", run: openUsage });
    actions.push({ label: "Always allowed", icon: "tool", needs: "write", run: openAlwaysAllowed });
    actions.push({ label: "Personal tokens", icon: "key", needs: "write", run: openTokens });
    if (hasSlack) actions.push({ label: "Slack", icon: "reply", run: openSlack });
    actions.push({ label: "Download my data", icon: "download", run: downloadMyData });
    if (canSignOut()) actions.push({ label: "Sign out", icon: "leave", run: signOut });
    openMenu(actions, opener);
  };
}
