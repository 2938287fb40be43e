import { argumentLabel } from "../base/audience.js";
import { inWords, isRecord, pretty, visible } from "../base/json.js";
import { t } from "../base/look.js";
import { html } from "../base/view.js";

const REMOVED = '{"(removed)":"The arguments were removed when their retention period ended."}';

/** Only these exact words count, so that no call can hide its real arguments behind them. */
const areRemoved = (values) => JSON.stringify(values) === REMOVED;

/** A call's arguments, whole: nothing is cut, since a person may be approving them. */
export function Fields({ values }) {
  if (areRemoved(values)) return html`<p class="muted">${t("argumentsRemoved")}</p>`;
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
export function brief(values) {
  if (areRemoved(values)) return t("argumentsRemoved");
  return visible(
    Object.entries(values ?? {})
      .filter(([, value]) => inWords(value))
      .map(([name, value]) => `${argumentLabel(name)}: ${inWords(value)}`)
      .join(" · ")
      .slice(0, 200),
  );
}
