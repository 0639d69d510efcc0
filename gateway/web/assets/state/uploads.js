// Files go to and from the gateway over HTTP, so that a slow one delays no message.

/** @import {ErrorShape, Media} from "./protocol.js" */
import { connection } from "./connection.js";
import { explainRefusal } from "./refusals.js";
import { Signal } from "./signals.js";

/** @typedef {{id?: string, fileName: string, mimeType: string, textBytes?: number | null}} Description */

const IMAGE_TYPES = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const MAX_CACHED_IMAGES = 20;

/** More of an upload's bytes have been sent. @type {Signal<Upload>} */
export const uploadProgressed = new Signal();
/** An upload has started, finished or failed. @type {Signal<Upload>} */
export const uploadChanged = new Signal();

/** Data URLs by attachment id, so that an image just sent is not fetched back. @type {Map<string, Promise<string>>} */
const images = new Map();

/** A file of a draft or of an unsent message. It has an `id` once the gateway has it. */
export class Upload {
  /** From 0 to 1. */
  progress = 0;
  problem = "";
  /** @type {File | undefined} */
  #file;
  /** @type {XMLHttpRequest | undefined} */
  #request;

  /** @param {Description} description */
  constructor({ id, fileName, mimeType, textBytes }) {
    this.id = id;
    this.fileName = fileName;
    this.mimeType = mimeType;
    /** How much text the file holds, once the gateway has read it. */
    this.textBytes = textBytes;
    if (!id) this.problem = "The page was closed before it arrived. Remove it, and attach it again.";
  }

  /** @param {File} file */
  static start(file) {
    const limits = connection.hello?.policy.attachments;
    const limit = (IMAGE_TYPES.includes(file.type) ? limits?.maxImageBytes : limits?.maxBytes) ?? 0;
    if (file.size === 0) throw new Error(`${file.name} is empty.`);
    if (file.size > limit) throw new Error(`${file.name} is over the limit of ${Math.floor(limit / 2 ** 20)} MB.`);
    const upload = new Upload({ fileName: file.name, mimeType: file.type });
    upload.#file = file;
    upload.send();
    return upload;
  }

  /** The file of an earlier message, to be sent with another. @param {Media} media */
  static of({ id, fileName, contentType }) {
    return new Upload({ id, fileName: fileName ?? "", mimeType: contentType });
  }

  get isImage() {
    return IMAGE_TYPES.includes(this.mimeType);
  }

  get isUnderway() {
    return !this.id && !this.problem;
  }

  get canRetry() {
    return this.problem !== "" && this.#file !== undefined;
  }

  /** @returns {Description} */
  toJSON() {
    return { id: this.id, fileName: this.fileName, mimeType: this.mimeType, textBytes: this.textBytes };
  }

  async image() {
    return this.id ? storedImage(this.id) : this.#file && dataUrl(this.#file);
  }

  /** Caches the image under the new id that a stored message gives it. @param {Media | undefined} media */
  noteStoredAs(media) {
    const image = this.id && images.get(this.id);
    if (image && media && !images.has(media.id)) cacheImage(media.id, image);
  }

  /** Uses XMLHttpRequest, because `fetch` does not report an upload's progress. */
  send() {
    [this.progress, this.problem] = [0, ""];
    const request = (this.#request = new XMLHttpRequest());
    request.open("POST", "attachments");
    for (const [name, value] of Object.entries(connection.headers)) request.setRequestHeader(name, value);
    request.responseType = "json";
    request.upload.onprogress = ({ loaded, total }) => {
      this.progress = loaded / total;
      uploadProgressed.emit(this);
    };
    request.onload = request.onerror = () => this.#finish(request.status, request.response);
    request.send(this.#file);
    uploadChanged.emit(this);
  }

  /** Cancels the upload, or deletes it from the gateway. The file of a stored message is not deleted. */
  discard() {
    this.#request?.abort();
    if (this.id) fetch(pathOf(this.id), { method: "DELETE", headers: connection.headers }).catch(() => {});
  }

  /**
   * @param {number} status
   * @param {(Description & {error?: ErrorShape}) | null} answer
   */
  #finish(status, answer) {
    if (answer?.id) {
      ({ id: this.id, mimeType: this.mimeType, textBytes: this.textBytes } = answer);
      if (this.isImage && this.#file) cacheImage(answer.id, dataUrl(this.#file));
    } else {
      this.problem = explainUploadFailure(status, answer?.error);
    }
    if (this.id || status === 413 || status === 422) this.#file = undefined;
    uploadChanged.emit(this);
  }
}

/**
 * @param {number} status
 * @param {ErrorShape | undefined} error Missing if the response did not come from the gateway.
 */
function explainUploadFailure(status, error) {
  if (error?.details?.reason === "unsupported-attachment")
    return "Only text files and PNG, JPEG, GIF or WebP images can be attached.";
  if (status === 401) return "Your sign-in has expired. Reload the page, and attach it again.";
  if (error) return explainRefusal(error);
  if (status === 413) return "It is larger than the proxy in front of the gateway allows. Tell your administrator.";
  return "The upload broke off.";
}

/** @param {string} id */
const pathOf = (id) => `attachments/${encodeURIComponent(id)}`;

/**
 * @param {string} id
 * @param {string} query
 */
export async function download(id, query = "") {
  const response = await fetch(pathOf(id) + query, { headers: connection.headers }).catch(() => undefined);
  if (response?.ok) return response.blob();
  throw new Error(response?.status === 404 ? "The file is no longer stored." : "The file cannot be fetched now.");
}

/** @param {string} id */
export function storedImage(id) {
  return images.get(id) ?? cacheImage(id, download(id, "?scaled=true").then(dataUrl));
}

/**
 * @param {string} id
 * @param {Promise<string>} image
 */
function cacheImage(id, image) {
  images.set(id, image);
  image.catch(() => images.delete(id));
  for (const oldest of [...images.keys()].slice(0, -MAX_CACHED_IMAGES)) images.delete(oldest);
  return image;
}

/**
 * @param {Blob} blob
 * @returns {Promise<string>}
 */
function dataUrl(blob) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result));
    reader.onerror = () => reject(new Error("The file cannot be read."));
    reader.readAsDataURL(blob);
  });
}
