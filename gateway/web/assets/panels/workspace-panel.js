// What the panels about a workspace have in common.

/** @import {Entry, Place} from "../state/workspace.js" */
/** @import {Action, Child} from "../view/dom.js" */
import { connection } from "../state/connection.js";
import { dropEdit, editedPaths } from "../state/file-edits.js";
import { coalesced } from "../state/signals.js";
import { deletePath, downloadFile, nameOf, workspaceChanged } from "../state/workspace.js";
import { ask } from "../view/dialog.js";
import { h } from "../view/dom.js";
import { saveFile } from "../view/save-file.js";
import { errorText, toast } from "../view/toast.js";
import { openLivePanel } from "./panel.js";

/** @type {{content: HTMLElement, refresh: () => unknown} | undefined} */
let latest;

const refreshOpenPanel = () => latest?.content.isConnected && latest.refresh();
workspaceChanged.on(refreshOpenPanel);
connection.changed.on(refreshOpenPanel);

/**
 * Calls `update` at first, after each message of the session, after a change from this page, and after a reconnect.
 * @param {string} title
 * @param {Child[]} children
 * @param {() => Promise<unknown>} update
 */
export function openWorkspacePanel(title, children, update) {
  const problem = h("p", { class: "problem", role: "alert" });
  const content = h("div", { class: "panel-list" }, problem, ...children);
  const refresh = coalesced(async () => {
    const text = await update().then(() => "", errorText);
    if (problem.textContent !== text) problem.textContent = text;
  });
  latest = { content, refresh };
  return openLivePanel(title, content, refresh);
}

/** @param {Pick<Entry, "shared" | "readOnly">} file */
export function sharingMark({ shared, readOnly }) {
  return shared && h("span", { class: "mark" }, readOnly ? "Shared, read-only" : "Shared");
}

/**
 * @param {Place} place
 * @returns {Action}
 */
export function downloadAction(place) {
  const run = async () => saveFile(await downloadFile(place), nameOf(place.path));
  return { label: "Download", icon: "download", needs: "read", run };
}

/**
 * @param {Place} place
 * @param {{isFolder?: boolean, done?: () => unknown}} options
 * @returns {Action}
 */
export function deleteAction(place, { isFolder = false, done }) {
  const { agentId, path } = place;
  const warning = isFolder
    ? `“${path}” and all your files in it are deleted for good.`
    : `“${path}” is deleted for good.`;
  const remove = async () => {
    await deletePath(place, isFolder);
    for (const edited of editedPaths(agentId))
      if (edited === path || edited.startsWith(`${path}/`)) dropEdit({ agentId, path: edited });
    toast(`Deleted ${nameOf(path)}`);
  };
  const title = isFolder ? "Delete this folder?" : "Delete this file?";
  const run = () =>
    ask({ title, body: [h("p", {}, warning)], confirm: "Delete", isDestructive: true, run: remove, done });
  return { label: "Delete", icon: "trash", needs: "write", style: "danger", run };
}
