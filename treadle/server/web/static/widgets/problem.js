import { audience } from "../base/audience.js";
import { look, t } from "../base/look.js";
import { STRINGS } from "../base/strings.js";
import { html, singleClick } from "../base/view.js";
import { Icon } from "./icon.js";

const OPERATORS_ERRORS = ["ModelKeyError", "ModelBalanceError", "ModelPriceError"]; // a customer need not know which of these it was

const known = (...names) => names.find((name) => name in STRINGS);

/** What went wrong, in the page's language. The server's own words are English, and are not for a customer. */
export function Problem({ error, note, action = t("retry"), onRetry }) {
  if (!error) return null;
  const name = audience.isCustomer && OPERATORS_ERRORS.includes(error.name) ? "ModelUnavailableError" : error.name;
  const headline = known(`error.${name}`, `error.${error.status}`) ?? "error.other";
  const advice = known(`reason.${error.reason}`, `advice.${name}`, `advice.${error.status}`);
  const words = !audience.isCustomer && error.message;
  const needsAdvice = advice && !(words && look.state.language === "en");
  return html`
    <div class="callout danger" role="alert">
      <${Icon} name="circle-x" />
      <div>
        <strong>${t(headline)}</strong>
        ${needsAdvice ? html`<p>${t(advice)}</p>` : words && html`<p>${words}</p>`}
        ${note && html`<p>${note}</p>`}
        ${
          needsAdvice &&
          words &&
          html`
          <details class="reasoning">
            <summary><${Icon} name="chevron-right" />${t("serversWords")}</summary>
            <p lang="en">${words}</p>
          </details>
        `
        }
      </div>
      ${onRetry && html`<button type="button" class="button" onClick=${singleClick(() => onRetry())}>${action}</button>`}
    </div>
  `;
}
