import { toast } from "./toast.js";

/** @param {string} text */
export async function copy(text) {
  if (isSecureContext) {
    await navigator.clipboard.writeText(text);
  } else {
    // Browsers have no `navigator.clipboard` on plain HTTP.
    const fill = (/** @type {ClipboardEvent} */ event) => {
      event.clipboardData?.setData("text/plain", text);
      event.preventDefault();
    };
    document.addEventListener("copy", fill, { once: true });
    if (!document.execCommand("copy")) throw new Error("The browser does not allow copying.");
  }
  toast("Copied");
}
