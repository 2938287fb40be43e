import { argumentLabel } from "../base/audience.js";
import { inWords, isRecord, pretty, visible } from "../base/json.js";
import { t } from "../base/look.js";
import { html } from "../base/view.js";

/** A call's arguments, whole: nothing is cut, since a person may be approving them. */
export function Fields({ values }) {
  const entries = Object.entries(values ?? {});
  if (!entries.length) return html`<p class="muted">${t("noArguments")}</p>`;
  return html`
    <dl class="fields">
      ${entries.map(([name, value]) => html`<dt>${visible(argumentLabel(name))}</dt><dd>${shown(value)}</dd>`)}
    </dl>
  `;
}

function shown(value) {
  if (isRecord(value) && Object.keys(value).length) return html`<${Fields} values=${value} />`;
  if (typeof value === "string" && value) return visible(value);
  const flat = JSON.stringify(value);
  return html`<code>${visible(flat.length > 60 ? pretty(value) : flat)}</code>`;
}

/** The same, as a hint of one line. */
export const brief = (values) =>
  visible(
    Object.entries(values ?? {})
      .filter(([, value]) => inWords(value))
      .map(([name, value]) => `${argumentLabel(name)}: ${inWords(value)}`)
      .join(" · ")
      .slice(0, 200),
  );
