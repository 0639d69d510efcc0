// The files of messages: uploading them, and fetching them back.

/** @import {ErrorShape, Media} from "./protocol.js" */
import { connection } from "./connection.js";
import { Signal } from "./signals.js";
import { checkSize, dataUrl, explainUploadFailure, fetchFile, IMAGE_TYPES, sendFile } from "./transfer.js";

/** @typedef {{id?: string, fileName: string, mimeType: string, textBytes?: number | null, unreadable?: string}} Description */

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
  constructor({ id, fileName, mimeType, textBytes, unreadable }) {
    this.id = id;
    this.fileName = fileName;
    this.mimeType = mimeType;
    /** How much text the file holds, once the gateway has read it. */
    this.textBytes = textBytes;
    /** Why the gateway cannot read its text. It can be sent all the same. */
    this.unreadable = unreadable;
    if (!id) this.problem = "The page was closed before it arrived. Remove it, and attach it again.";
  }

  /** @param {File} file */
  static start(file) {
    if (file.size === 0) throw new Error(`${file.name} is empty.`);
    checkSize(file);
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
    const { id, fileName, mimeType, textBytes, unreadable } = this;
    return { id, fileName, mimeType, textBytes, unreadable };
  }

  async image() {
    return this.id ? storedImage(this.id) : this.#file && dataUrl(this.#file);
  }

  /** Caches the image under the new id that a stored message gives it. @param {Media | undefined} media */
  noteStoredAs(media) {
    const image = this.id && images.get(this.id);
    if (image && media && !images.has(media.id)) cacheImage(media.id, image);
  }

  send() {
    [this.progress, this.problem] = [0, ""];
    this.#request = sendFile(this.#file, {
      method: "POST",
      url: "attachments",
      onProgress: (fraction) => {
        this.progress = fraction;
        uploadProgressed.emit(this);
      },
      onEnd: (status, answer) => this.#finish(status, answer),
    });
    uploadChanged.emit(this);
  }

  /** Cancels the upload, or deletes it from the gateway. The file of a stored message is not deleted. */
  discard() {
    this.#request?.abort();
    if (this.id) fetch(pathOf(this.id), { method: "DELETE", headers: connection.headers }).catch(() => {});
  }

  /**
   * @param {number} status
   * @param {(Description & {problem?: string, error?: ErrorShape}) | null} answer
   */
  #finish(status, answer) {
    if (answer?.id) {
      ({ id: this.id, mimeType: this.mimeType, textBytes: this.textBytes, problem: this.unreadable } = answer);
      if (this.isImage && this.#file) cacheImage(answer.id, dataUrl(this.#file));
    } else {
      this.problem = explainUploadFailure(status, answer?.error);
    }
    if (this.id || status === 413 || status === 422) this.#file = undefined;
    uploadChanged.emit(this);
  }
}

/** @param {string} id */
const pathOf = (id) => `attachments/${encodeURIComponent(id)}`;

/**
 * @param {string} id
 * @param {string} query
 */
export function download(id, query = "") {
  return fetchFile(pathOf(id) + query);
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
