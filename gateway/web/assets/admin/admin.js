// The view for admins of all tenants. It covers the chat while the address has `admin=SECTION`.

import { app, linkTo } from "../state/app.js";
import { connection } from "../state/connection.js";
import { byId, h } from "../view/dom.js";
import { auditSection } from "./audit.js";
import { runsSection } from "./runs.js";
import { spendSection } from "./spend.js";
import { tenantsSection } from "./tenants.js";
import { usersSection } from "./users.js";

const SECTIONS = [
  { id: "spend", title: "Spend", build: spendSection },
  { id: "users", title: "Users", build: usersSection },
  { id: "tenants", title: "Tenants", build: tenantsSection },
  { id: "runs", title: "Live runs", build: runsSection },
  { id: "audit", title: "Audit log", build: auditSection },
];

const view = byId("admin", HTMLElement);
const body = byId("admin-body", HTMLElement);
const links = SECTIONS.map(({ title }) => h("a", {}, title));
/** @type {(typeof SECTIONS)[number] | undefined} */
let shown;

export const isGatewayAdmin = () => connection.identity?.crossTenant === true && connection.allows("admin");

/** @param {string} id */
const linkToSection = (id) => `${linkTo(app.key)}&admin=${id}`;

export function openAdmin() {
  location.hash = linkToSection("spend");
}

function draw() {
  const id = new URLSearchParams(location.hash.slice(1)).get("admin");
  const section = isGatewayAdmin() ? SECTIONS.find((it) => it.id === id) : undefined;
  if (section === shown || (section && !connection.online)) return;
  const wasHidden = view.hidden;
  [shown, view.hidden] = [section, !section];
  body.replaceChildren(section?.build() ?? "");
  byId("leave-admin", HTMLAnchorElement).href = linkTo(app.key);
  links.forEach((link, index) => {
    link.href = linkToSection(SECTIONS[index]?.id ?? "");
    link.ariaCurrent = SECTIONS[index] === section ? "page" : null;
  });
  if (!section) byId("settings", HTMLButtonElement).focus();
  else if (wasHidden) links[SECTIONS.indexOf(section)]?.focus();
}

export function startAdmin() {
  byId("admin-sections", HTMLElement).append(...links);
  addEventListener("hashchange", draw);
  app.resumed.on(draw);
}
