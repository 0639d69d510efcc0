// Files go to and from the gateway over HTTP, so that a slow one delays no message.

/** @import {ErrorShape} from "./protocol.js" */
import { connection } from "./connection.js";
import { explainRefusal } from "./refusals.js";

export const IMAGE_TYPES = ["image/png", "image/jpeg", "image/gif", "image/webp"];

/** Throws if the gateway would refuse the file for its size. @param {File} file */
export function checkSize(file) {
  const limits = connection.hello?.policy.attachments;
  const limit = (IMAGE_TYPES.includes(file.type) ? limits?.maxImageBytes : limits?.maxBytes) ?? 0;
  if (file.size > limit) throw new Error(`${file.name} is over the limit of ${Math.floor(limit / 2 ** 20)} MB.`);
}

/**
 * Uses XMLHttpRequest, because `fetch` does not report an upload's progress.
 * @param {File | undefined} file
 * @param {object} options
 * @param {"POST" | "PUT"} options.method
 * @param {string} options.url
 * @param {Record<string, string>} [options.headers]
 * @param {(fraction: number) => void} options.onProgress
 * @param {(status: number, answer: any) => void} options.onEnd It is not called after an abort.
 */
export function sendFile(file, { method, url, headers, onProgress, onEnd }) {
  const request = new XMLHttpRequest();
  request.open(method, url);
  for (const [name, value] of Object.entries({ ...connection.headers, ...headers }))
    request.setRequestHeader(name, value);
  request.responseType = "json";
  request.upload.onprogress = ({ loaded, total }) => onProgress(total ? loaded / total : 0);
  request.onload = request.onerror = () => onEnd(request.status, request.response);
  request.send(file);
  return request;
}

/**
 * @param {number} status
 * @param {ErrorShape | undefined} error Missing if the response did not come from the gateway.
 */
export function explainUploadFailure(status, error) {
  if (status === 401) return "Your sign-in has expired. Reload the page, and choose the file again.";
  if (error) return explainRefusal(error);
  if (status === 413) return "It is larger than the proxy in front of the gateway allows. Tell your administrator.";
  return "The upload broke off.";
}

/** @param {string} url */
export async function fetchFile(url) {
  const response = await fetch(url, { headers: connection.headers }).catch(() => undefined);
  if (response?.ok) return response.blob();
  throw new Error(response?.status === 404 ? "The file is no longer stored." : "The file cannot be fetched now.");
}

/**
 * @param {Blob} blob
 * @returns {Promise<string>}
 */
export function dataUrl(blob) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result));
    reader.onerror = () => reject(new Error("The file cannot be read."));
    reader.readAsDataURL(blob);
  });
}
