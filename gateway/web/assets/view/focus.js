// Moves the focus to a nearby control when the focused one is removed.

import { byId, focusComposer, isTouchScreen } from "./dom.js";

export function keepFocus() {
  /** @type {Element | undefined} */
  let focused;
  const panel = byId("panel", HTMLElement);
  let [wasInSidebar, wasInPanel] = [false, false];
  addEventListener("focusin", ({ target }) => {
    if (!(target instanceof Element)) return;
    focused = target;
    // A menu or a dialog counts as part of the area that opened it.
    if (!target.closest("dialog"))
      [wasInSidebar, wasInPanel] = [target.closest("nav") !== null, panel.contains(target)];
  });
  new MutationObserver(() => {
    if (focused?.isConnected !== false || document.activeElement !== document.body) return;
    focused = undefined;
    if (wasInSidebar) byId("new-session", HTMLElement).focus();
    else if (wasInPanel && !panel.hidden) panel.focus({ preventScroll: true });
    // On a touch screen, the message box would bring up the keyboard.
    else if (!isTouchScreen()) focusComposer();
  }).observe(document.body, { childList: true, subtree: true });
}
