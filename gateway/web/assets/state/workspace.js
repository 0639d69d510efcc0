// The files that the user's tenant has for an agent.

/** @import {Result} from "./protocol.js" */
import { connection, RequestError } from "./connection.js";
import { Signal } from "./signals.js";
import { fetchFile } from "./transfer.js";

/**
 * @typedef {{agentId: string, path: string}} Place A file or a folder. The workspace itself has an empty path.
 * @typedef {Result<"agents.workspace.list">["entries"][number]} Entry
 * @typedef {Result<"agents.workspace.get">["file"]} StoredFile
 */

export const PAGE_ENTRIES = 100;

/** This page has changed a file, or has found that somebody else has. @type {Signal} */
export const workspaceChanged = new Signal();

export const mayChangeFiles = () => connection.allows(connection.identity?.owns === "none" ? "admin" : "write");

/** @param {string} path */
export const nameOf = (path) => path.slice(path.lastIndexOf("/") + 1);

/** @param {Place} place */
export const parentOf = ({ agentId, path }) => ({ agentId, path: path.split("/").slice(0, -1).join("/") });

/**
 * @param {Place} folder
 * @param {string} name
 */
export const childOf = ({ agentId, path }, name) => ({ agentId, path: path ? `${path}/${name}` : name });

/** @param {Place} place */
export const urlOf = ({ agentId, path }) =>
  `workspace/${[agentId, ...path.split("/")].map(encodeURIComponent).join("/")}`;

/** Whether a write was refused because the file is not the version that it named. @param {unknown} error */
export const isConflict = (error) => error instanceof RequestError && error.reason === "file-changed";

/** @param {unknown} error */
function undefinedIfMissing(error) {
  if (error instanceof RequestError && error.reason === "path-not-found") return undefined;
  throw error;
}

/**
 * A folder exists only while it holds a file.
 * @param {Place} folder
 * @param {number} offset
 */
export function listFolder(folder, offset) {
  const params = { ...folder, offset, limit: PAGE_ENTRIES, details: true };
  return connection.request("agents.workspace.list", params).catch(undefinedIfMissing);
}

/** @param {Place} place */
export function readFile(place) {
  return connection
    .request("agents.workspace.get", { ...place, details: true })
    .then(({ file }) => file, undefinedIfMissing);
}

/** @param {Place} place */
export const downloadFile = (place) => fetchFile(urlOf(place));

/**
 * @param {Place} place
 * @param {string} content
 * @param {string | undefined} expectedHash The version that it replaces. Without one, the file must be new.
 */
export function saveText(place, content, expectedHash) {
  const expected = expectedHash ? { expectedHash } : { expectedMissing: true };
  return connection.request("agents.workspace.set", { ...place, content, ...expected });
}

/**
 * Saves the text beside the file, under a name that is free.
 * @param {Place} place
 * @param {string} content
 */
export async function saveCopy(place, content) {
  for (let number = 1; ; number++) {
    const mark = number === 1 ? " (my version)" : ` (my version ${number})`;
    const name = nameOf(place.path).replace(/(?<=.)(\.[^.]*)?$/, `${mark}$1`);
    try {
      return await saveText(childOf(parentOf(place), name), content, undefined);
    } catch (error) {
      if (!isConflict(error)) throw error;
    }
  }
}

/**
 * @param {Place} place
 * @param {boolean} isFolder
 */
export async function deletePath(place, isFolder) {
  await connection.request("agents.workspace.delete", { ...place, recursive: isFolder }).catch(undefinedIfMissing);
  workspaceChanged.emit();
}
