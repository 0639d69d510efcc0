// Files on their way into a message, and out of a stored one.

/** @import {Media, Upload} from "./protocol.js" */
import { connection } from "./connection.js";

/**
 * @param {File} file
 * @returns {Promise<Upload>}
 */
export async function readUpload(file) {
  const limits = connection.hello?.policy.attachments;
  const limit = (file.type.startsWith("image/") ? limits?.maxImageBytes : limits?.maxBytes) ?? 0;
  if (file.size === 0) throw new Error(`${file.name} is empty.`);
  if (file.size > limit) throw new Error(`${file.name} is over the limit of ${Math.floor(limit / 2 ** 20)} MB.`);
  const reader = new FileReader();
  await new Promise((resolve, reject) => {
    reader.onload = resolve;
    reader.onerror = () => reject(new Error(`${file.name} cannot be read.`));
    reader.readAsDataURL(file);
  });
  return { mimeType: file.type, fileName: file.name, content: String(reader.result) };
}

/**
 * @param {Media} media
 * @returns {Promise<Upload>}
 */
export async function fetchUpload({ id, fileName }) {
  const { ok, mimeType, content } = await connection.request("chat.attachment.get", { attachmentId: id });
  if (!ok) throw new Error("The attachment is no longer stored.");
  return { mimeType, fileName: fileName ?? "", content: `data:${mimeType};base64,${content}` };
}
