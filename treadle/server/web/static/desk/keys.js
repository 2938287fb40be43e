// Keys. A control names its own in `aria-keyshortcuts`, so only what is on the page can be reached by one.

import { inBrowser } from "../base/saved.js";
import { Store, useStore } from "../base/store.js";
import { html } from "../base/view.js";
import { say } from "./words.js";

/** They can be turned off, since speech input types letters that were not meant as keys. */
const keys = new Store({ areOn: true });

export function followKeys() {
  keys.subscribe(({ areOn }) => document.documentElement.classList.toggle("no-keys", !areOn));
  keys.set({ areOn: !inBrowser.get("noKeys") });
  addEventListener("keydown", onKeyDown);
}

function onKeyDown(event) {
  const { key, target, repeat } = event;
  if (event.defaultPrevented || event.isComposing || event.keyCode === 229 || !key) return;
  if (event.ctrlKey || event.metaKey || event.altKey) return;

  if (target.matches("input:not([type=checkbox]), select, textarea")) {
    if (key === "Escape") target.closest("[tabindex='-1']")?.focus();
    return;
  }
  // A held Enter would press whichever button gets the focus next.
  if (repeat && key === "Enter") return event.preventDefault();
  if (!keys.state.areOn) return;

  const control = document.querySelector(`[aria-keyshortcuts="${CSS.escape(key)}" i]`);
  if (!control) return;
  event.preventDefault();
  if (repeat) return;
  if (control.matches("input, textarea, [data-needs-enter]")) control.focus();
  else control.click();
}

export const Key = ({ name, kind }) => html`<kbd class=${kind} aria-hidden="true">${name}</kbd>`;

export function KeySwitch() {
  const { areOn } = useStore(keys);
  function toggle() {
    inBrowser.set("noKeys", areOn && "yes");
    keys.set({ areOn: !areOn });
  }
  return html`<label class="key-switch"><input type="checkbox" checked=${areOn} onChange=${toggle} />${say("keys")}</label>`;
}
