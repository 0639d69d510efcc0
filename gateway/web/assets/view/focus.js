// Keeps the keyboard's place when the control that has the focus goes away.

import { byId, focusComposer, isTouchScreen } from "./dom.js";

export function keepFocus() {
  /** @type {Element | undefined} */
  let focused;
  let wasInSidebar = false;
  addEventListener("focusin", ({ target }) => {
    if (!(target instanceof Element)) return;
    focused = target;
    // A menu or a dialog belongs to where it was opened from.
    if (!target.closest("dialog")) wasInSidebar = target.closest("nav") !== null;
  });
  new MutationObserver(() => {
    if (focused?.isConnected !== false || document.activeElement !== document.body) return;
    focused = undefined;
    if (wasInSidebar) byId("new-session", HTMLElement).focus();
    // On a touch screen, the message box would bring up the keyboard.
    else if (!isTouchScreen()) focusComposer();
  }).observe(document.body, { childList: true, subtree: true });
}
