import { t } from "../base/look.js";
import { STRINGS } from "../base/strings.js";
import { html, singleClick } from "../base/view.js";
import { Icon } from "./icon.js";

/** What went wrong: a headline in the page's language, and then the server's own words. */
export function Problem({ error, note, action = t("retry"), onRetry }) {
  if (!error) return null;
  const kind = [`error.${error.name}`, `error.${error.status}`].find((name) => name in STRINGS) ?? "error.other";
  return html`
    <div class="callout danger" role="alert">
      <${Icon} name="circle-x" />
      <div>
        <strong>${t(kind)}</strong>
        ${error.message && html`<p>${error.message}</p>`}
        ${note && html`<p>${note}</p>`}
      </div>
      ${onRetry && html`<button type="button" class="button" onClick=${singleClick(() => onRetry())}>${action}</button>`}
    </div>
  `;
}
