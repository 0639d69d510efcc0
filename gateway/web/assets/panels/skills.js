// The skills of the open session, and why any of them is not used.

import { app } from "../state/app.js";
import { connection } from "../state/connection.js";
import { button, h, KeyedList } from "../view/dom.js";
import { errorText } from "../view/toast.js";
import { sharingMark } from "./workspace-panel.js";

/** @typedef {import("../state/protocol.js").Result<"skills.status">["skills"][number]} Skill */

/** @type {[keyof Skill["missing"], string][]} */
const NEEDS = [
  ["bins", "programs"],
  ["anyBins", "one of the programs"],
  ["env", "environment variables"],
  ["config", "settings"],
  ["os", "operating system"],
];

/** @param {(path: string) => unknown} open */
export function skillList(open) {
  const sessionKey = app.key;
  const element = h("ul", { class: "cards" });
  const rows = new KeyedList(element);
  const update = async () => {
    const { skills } = await connection.request("skills.status", { sessionKey });
    const cards = skills.map((skill) => ({
      key: skill.filePath,
      version: JSON.stringify(skill),
      build: () => card(skill, open),
    }));
    rows.draw(cards.length > 0 ? cards : [{ key: "", build: () => h("li", { class: "hint" }, "No skills yet.") }]);
  };
  return { element, update };
}

/**
 * @param {Skill} skill
 * @param {(path: string) => unknown} open
 */
function card(skill, open) {
  const { name, description, filePath, problem, modelVisible } = skill;
  const state = problem ? "Broken" : modelVisible ? "In use" : "Not used";
  return h(
    "li",
    {},
    h(
      "p",
      { class: "card-title" },
      h("strong", {}, name),
      h("span", { class: problem ? "mark mark-problem" : "mark" }, state),
      sharingMark(skill),
    ),
    description && h("p", { class: "hint", dir: "auto" }, description),
    !modelVisible && h("p", { class: problem ? "problem" : "notice" }, whyUnused(skill)),
    h(
      "div",
      { class: "buttons" },
      button({ label: `Open ${name}`, icon: "file", needs: "read", run: () => open(filePath) }),
    ),
  );
}

/** @param {Skill} skill */
function whyUnused({ problem, blockedByAgentFilter, eligible, missing }) {
  if (problem) return errorText(problem);
  if (blockedByAgentFilter) return "It is not among the skills that your administrator allows for this agent.";
  if (eligible) return "Its file sets disable-model-invocation, or the agent may not read files in this session.";
  const lacking = NEEDS.filter(([kind]) => missing[kind].length > 0).map(
    ([kind, label]) => `${label}: ${missing[kind].join(", ")}`,
  );
  return `It needs what this session lacks (${lacking.join("; ")}).`;
}
