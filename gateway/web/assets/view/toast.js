// Short notices that go away by themselves.

const INFO_MS = 2500;
const PROBLEM_MS = 8000;

/**
 * @param {string} text
 * @param {"info" | "problem"} kind
 */
export function toast(text, kind = "info") {
  const element = document.createElement("p");
  element.className = `toast toast-${kind}`;
  element.textContent = text;
  document.getElementById("toasts")?.replaceChildren(element);
  setTimeout(() => element.remove(), kind === "info" ? INFO_MS : PROBLEM_MS);
}

/** Runs what the user asked for, and tells them if it fails. @param {() => unknown} work */
export async function showingErrors(work) {
  try {
    await work();
  } catch (error) {
    toast(errorText(error), "problem");
  }
}

/** An error's text with a capital first letter, which the gateway's errors lack. @param {unknown} error */
export function errorText(error) {
  const text = error instanceof Error ? error.message : String(error);
  return text.replace(/^[a-z](?=[a-z]*:? )/, (first) => first.toUpperCase());
}
