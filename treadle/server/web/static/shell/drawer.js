// A side of the page that covers the chat on a small screen. It has an entry in the history, so Back closes it.

import { audience } from "../base/audience.js";
import { html, useLayoutEffect } from "../base/view.js";
import { Modal } from "../widgets/dialogs.js";
import { followInPlace } from "./navigation.js";

export function Drawer({ side, label, onClose, children }) {
  useLayoutEffect(() => {
    if (audience.isCustomer) return; // the history is the site's
    history.pushState({ drawer: true }, "");
    addEventListener("popstate", onClose);
    return () => {
      removeEventListener("popstate", onClose);
      if (history.state?.drawer) history.back();
    };
  }, []);
  // A link takes the place of the drawer's entry, which Back would otherwise stop at.
  return html`
    <${Modal} class="drawer ${side}" aria-label=${label} onClose=${onClose} onClickCapture=${followInPlace}>${children}<//>
  `;
}
