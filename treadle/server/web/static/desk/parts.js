// What the items of several tabs show.

import { visible } from "../base/json.js";
import { html } from "../base/view.js";
import { Icon } from "../widgets/icon.js";
import { addressOf } from "./address.js";
import { say } from "./words.js";

/** `facts` are pairs of a label and a value. One with no value is left out. */
export function Facts({ facts }) {
  const shown = (value) => (typeof value === "string" ? visible(value) : value);
  return html`
    <dl class="fields facts">
      ${facts.filter(([, value]) => value).map(([label, value]) => html`<dt>${label}</dt><dd>${shown(value)}</dd>`)}
    </dl>
  `;
}

/** A link for staff. Anyone else may not read the thread, and gets its id. */
export const threadFact = (id, access) => [
  say("thread"),
  id && access.staff ? html`<a href=${addressOf("threads", id)}>${visible(id)}</a>` : id,
];

export function Warning({ title, children }) {
  return html`
    <div class="callout warning" role="alert">
      <${Icon} name="info" />
      <div><strong>${title}</strong>${children}</div>
    </div>
  `;
}
