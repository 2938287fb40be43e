// Choosing among the server's agents, and saying why one cannot be chatted with.

import { pretty } from "../base/json.js";
import { t } from "../base/look.js";
import { html } from "../base/view.js";
import { CodeBlock } from "../widgets/blocks.js";
import { Icon } from "../widgets/icon.js";

export function AgentPicker({ agents, chosen, onChoose }) {
  return html`
    <fieldset class="agents">
      <legend class="eyebrow">${t("chooseAgent")}</legend>
      ${agents.map(
        ({ name, description, has_messages: canChat }) => html`
          <label key=${name} class="agent">
            <input type="radio" name="agent" checked=${name === chosen} onChange=${() => onChoose(name)} />
            <span>
              <strong>${name}</strong>
              ${description && html`<span class="muted">${description}</span>`}
            </span>
            ${!canChat && html`<span class="tag">${t("apiOnly")}</span>`}
          </label>
        `,
      )}
    </fieldset>
  `;
}

/** It takes the composer's place. */
export function NoMessages({ name }) {
  return html`
    <div class="column composer">
      <div class="callout" role="note">
        <${Icon} name="info" />
        <div>
          <strong>${t("noMessages", { name })}</strong>
          <p>${t("noMessagesWhy")} <a href="docs">${t("apiReference")}</a></p>
        </div>
      </div>
    </div>
  `;
}

/** All that can be shown of a thread that has no messages. */
export function ThreadValues({ values }) {
  return html`
    <div class="transcript">
      <div class="scroller" role="region" aria-label=${t("threadState")} tabindex="0">
        <div class="column thread-values"><${CodeBlock} caption=${t("threadState")} code=${pretty(values)} /></div>
      </div>
    </div>
  `;
}
