// A side of the page that covers the chat on a small screen. It has an entry in the history, so Back closes it.

import { html, useLayoutEffect } from "../base/view.js";
import { Modal } from "../widgets/dialogs.js";

export function Drawer({ side, label, onClose, children }) {
  useLayoutEffect(() => {
    history.pushState({ drawer: true }, "");
    addEventListener("popstate", onClose);
    return () => {
      removeEventListener("popstate", onClose);
      if (history.state?.drawer) history.back();
    };
  }, []);
  return html`
    <${Modal} class="drawer ${side}" aria-label=${label} onClose=${onClose} onClickCapture=${followInPlace}>${children}<//>
  `;
}

/** A link to a chat takes the place of the drawer's entry, which Back would otherwise stop at. */
function followInPlace(event) {
  const link = event.target.closest("a[href^='#']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || link.hash === location.hash) return;
  event.preventDefault();
  location.replace(link.hash);
}
