// Files on their way into a workspace. They go one at a time, and go on when the panel is closed.

/** @import {Place} from "./workspace.js" */
import { Signal } from "./signals.js";
import { checkSize, explainUploadFailure, sendFile } from "./transfer.js";
import { childOf, urlOf, workspaceChanged } from "./workspace.js";

/**
 * @typedef {object} WorkspaceUpload
 * @property {number} id
 * @property {File} file
 * @property {Place} place
 * @property {"waiting" | "sending" | "exists" | "failed" | "refused"} state Only a failed one may work if it is sent again.
 * @property {number} progress From 0 to 1.
 * @property {boolean} [mayReplace]
 * @property {string} [problem]
 * @property {XMLHttpRequest} [request]
 */

/** Those that have not arrived. @type {Set<WorkspaceUpload>} */
export const workspaceUploads = new Set();
/** @type {Signal} */
export const workspaceUploadsChanged = new Signal();
/** The gateway has stored a file, or has not. @type {Signal<{upload: WorkspaceUpload, isStored: boolean}>} */
export const workspaceUploadEnded = new Signal();

let lastId = 0;

/**
 * @param {Place} folder
 * @param {File[]} files
 */
export function uploadInto(folder, files) {
  for (const file of files) {
    /** @type {WorkspaceUpload} */
    const upload = { id: ++lastId, file, place: childOf(folder, file.name), state: "waiting", progress: 0 };
    try {
      checkSize(file);
    } catch (error) {
      [upload.state, upload.problem] = ["refused", /** @type {Error} */ (error).message];
    }
    workspaceUploads.add(upload);
  }
  sendNext();
}

/** For a file that exists, this replaces it. @param {WorkspaceUpload} upload */
export function sendAgain(upload) {
  upload.mayReplace ||= upload.state === "exists";
  [upload.state, upload.progress] = ["waiting", 0];
  sendNext();
}

/** @param {WorkspaceUpload} upload */
export function cancelUpload(upload) {
  upload.request?.abort();
  workspaceUploads.delete(upload);
  sendNext();
}

export function isUploadingToWorkspace() {
  return [...workspaceUploads].some(({ state }) => state === "sending");
}

function sendNext() {
  const upload = !isUploadingToWorkspace() && [...workspaceUploads].find(({ state }) => state === "waiting");
  if (upload) send(upload);
  workspaceUploadsChanged.emit();
}

/** @param {WorkspaceUpload} upload */
function send(upload) {
  upload.state = "sending";
  upload.request = sendFile(upload.file, {
    method: "PUT",
    url: urlOf(upload.place),
    headers: upload.mayReplace ? {} : { "if-none-match": "*" },
    onProgress: (fraction) => {
      upload.progress = fraction;
      workspaceUploadsChanged.emit();
    },
    onEnd: (status, answer) => {
      const isStored = Boolean(answer?.hash);
      if (isStored) {
        workspaceUploads.delete(upload);
        workspaceChanged.emit();
      } else {
        upload.state = status === 412 ? "exists" : [403, 413, 422].includes(status) ? "refused" : "failed";
        upload.problem = `${upload.file.name}: ${explainUploadFailure(status, answer?.error)}`;
      }
      sendNext();
      workspaceUploadEnded.emit({ upload, isStored });
    },
  });
}
