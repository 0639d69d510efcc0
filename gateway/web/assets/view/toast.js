// Short notices that go away by themselves.

const NEWS_MS = 2500;
const PROBLEM_MS = 8000;

/**
 * @param {string} text
 * @param {"news" | "problem"} kind
 */
export function toast(text, kind = "news") {
  const element = document.createElement("p");
  element.className = `toast toast-${kind}`;
  element.textContent = text;
  document.getElementById("toasts")?.replaceChildren(element);
  setTimeout(() => element.remove(), kind === "news" ? NEWS_MS : PROBLEM_MS);
}

/** Runs what the user asked for, and tells them if it fails. @param {() => unknown} work */
export async function attempt(work) {
  try {
    await work();
  } catch (error) {
    toast(sentence(error), "problem");
  }
}

/** The gateway's errors start in lower case. @param {unknown} error */
export function sentence(error) {
  const text = error instanceof Error ? error.message : String(error);
  return text.replace(/^[a-z](?=[a-z]*:? )/, (first) => first.toUpperCase());
}
