// How far a call has come, as its tool reports it.

import { number } from "../base/format.js";
import { html } from "../base/view.js";

export function Progress({ name, message, done, total }) {
  if (!message && !total) return null;
  return html`
    <div class="call-progress">
      <span>${message}</span>
      ${
        total > 0 &&
        html`
        <span class="call-time">${number(done ?? 0)} / ${number(total)}</span>
        <progress aria-label=${name} value=${done ?? 0} max=${total} />
      `
      }
    </div>
  `;
}
