// A call's questions, decisions and outcomes, the oldest first.

import { audience } from "../base/audience.js";
import { moment } from "../base/format.js";
import { visible } from "../base/json.js";
import { t } from "../base/look.js";
import { STRINGS } from "../base/strings.js";
import { html } from "../base/view.js";
import { Fields } from "./fields.js";

export function History({ events }) {
  const label = (event) => (`event.${event}` in STRINGS ? t(`event.${event}`) : event);
  return html`
    <p class="eyebrow">${t("history")}</p>
    <ol class="history" aria-label=${t("history")}>
      ${events.map(
        ({ event, by, args, note, at }) => html`
          <li>
            <p class="history-head">
              <strong>${label(event)}</strong>
              ${by && html`<bdi>${visible(by)}</bdi>`}
              <time class="hint" datetime=${at}>${moment(at)}</time>
            </p>
            ${note && !audience.isCustomer && html`<p class="history-note">${visible(note)}</p>`}
            ${args && html`<${Fields} values=${args} />`}
          </li>
        `,
      )}
    </ol>
  `;
}
