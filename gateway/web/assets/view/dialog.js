/** @import {Child} from "./dom.js" */
import { button, h, isSendKey } from "./dom.js";
import { errorText } from "./toast.js";

/**
 * Asks for confirmation, and then calls `run`. If that fails, the dialog stays open with what was typed.
 * @template Outcome
 * @param {object} question
 * @param {string} question.title
 * @param {Child[]} question.body
 * @param {string} question.confirm
 * @param {boolean} [question.isDestructive]
 * @param {() => Promise<Outcome>} question.run
 * @param {(outcome: Outcome) => unknown} [question.done] Called once the dialog has closed, so that it can move the focus.
 */
export function ask({ title, body, confirm, isDestructive, run, done }) {
  const problem = h("p", { class: "problem", role: "alert" });
  const submit = h("button", { class: isDestructive ? "primary danger" : "primary" }, confirm);
  const cancel = button({ label: "Cancel", run: () => dialog.close() });
  const form = h("form", {}, h("h2", {}, title), ...body, problem, h("div", { class: "buttons" }, cancel, submit));
  const dialog = h("dialog", { class: "dialog", "aria-label": title }, form);
  dialog.onclose = () => dialog.remove();
  form.onsubmit = async (event) => {
    event.preventDefault();
    submit.disabled = true;
    try {
      const outcome = await run();
      dialog.close();
      done?.(outcome);
    } catch (error) {
      problem.textContent = errorText(error);
      submit.disabled = false;
    }
  };
  form.onkeydown = (event) => {
    if (event.target instanceof HTMLTextAreaElement && isSendKey(event)) {
      event.preventDefault();
      submit.click();
    }
  };
  document.body.append(dialog);
  dialog.showModal();
}

/**
 * @param {string} label
 * @param {HTMLElement} control
 */
export function field(label, control) {
  return h("label", { class: "field" }, h("span", {}, label), control);
}
