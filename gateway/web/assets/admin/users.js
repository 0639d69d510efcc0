/** @import {Result} from "../state/protocol.js" */
/** @import {Column} from "../view/table.js" */
import { connection } from "../state/connection.js";
import { ask } from "../view/dialog.js";
import { button, h } from "../view/dom.js";
import { formatTime } from "../view/format.js";
import { PAGE_ROWS, pagedList, searchBox } from "./list.js";

/** @typedef {Result<"users.list">["users"][number]} User */

export function usersSection() {
  const search = searchBox("Search users");
  const onlyDisabled = h("input", { type: "checkbox" });
  /** @type {Column<User>[]} */
  const columns = [
    ["Name", ({ name }) => name, "name"],
    ["Tenant", ({ tenant }) => tenant, "name"],
    ["Groups", ({ groups }) => groups.join(", "), "name"],
    ["Last sign-in", ({ lastSeenAt }) => (lastSeenAt ? formatTime(lastSeenAt) : "Never")],
    [
      "Status",
      ({ disabled }) => h("span", { class: disabled ? "mark mark-problem" : "mark" }, disabled ? "Disabled" : "Active"),
    ],
    ["Actions", (user) => (user.disabled ? enableButton : disableButton)(user, () => list.reload()), "row-action"],
  ];
  const list = pagedList({
    title: "Users",
    about: "Everybody who has signed in by name.",
    empty: "No user matches.",
    filters: [h("label", { class: "check" }, onlyDisabled, "Only disabled"), search],
    columns,
    keyOf: ({ id, name }) => `${id} ${name}`,
    read: async (/** @type {string | undefined} */ after) => {
      const filter = { search: search.value.trim() || undefined, disabled: onlyDisabled.checked || undefined };
      const { users, nextAfter } = await connection.request("users.list", { ...filter, after, limit: PAGE_ROWS });
      return { items: users, next: nextAfter };
    },
  });
  return list.element;
}

/**
 * @param {User} user
 * @param {() => unknown} done
 */
function enableButton({ name }, done) {
  return button({ label: "Enable", run: () => connection.request("users.enable", { name }).then(done) });
}

/**
 * @param {User} user
 * @param {() => unknown} done
 */
function disableButton({ name }, done) {
  const about =
    "They are signed out, their runs end, and their tokens and schedules stop. Their data stays, and you can enable them again.";
  const run = () => connection.request("users.disable", { name });
  const question = {
    title: `Disable ${name}?`,
    body: [h("p", {}, about)],
    confirm: "Disable",
    isDestructive: true,
    run,
    done,
  };
  return button({ label: "Disable", style: "danger", run: () => ask(question) });
}
