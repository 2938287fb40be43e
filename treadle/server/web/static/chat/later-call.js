// What a card says of a call that has outlasted its turn, and the button that cancels one in the background.

import { toolTitle } from "../base/audience.js";
import { moment } from "../base/format.js";
import { visible } from "../base/json.js";
import { t } from "../base/look.js";
import { useAction } from "../base/requests.js";
import { html, singleClick } from "../base/view.js";
import { Outcome } from "../widgets/outcome.js";
import { Problem } from "../widgets/problem.js";
import { laterOutcome } from "./later-calls.js";
import { Progress } from "./progress.js";

/** The last paragraph of a waiting call's text is advice to the model. All before it is the tool's own. */
const toolsWords = (text = "") => text.slice(0, Math.max(0, text.lastIndexOf("\n\n"))).trim();

/** `text` is the call's latest result. */
export function LaterCall({ later, title, outcome, text, settling }) {
  const { run, error, busy } = useAction();
  const { unfinished, cancel } = later;
  const problem = error && html`<div class="call-body"><${Problem} error=${error.status === 409 ? { name: "LateCancel" } : error} /></div>`;

  function onCancel({ currentTarget }) {
    if (settling || !cancel) return;
    currentTarget.closest(".call").querySelector(".call-head").focus({ preventScroll: true }); // this button will go
    run(cancel);
  }

  if (outcome === "waiting") {
    return html`
      <div class="call-body">
        ${toolsWords(text) && html`<p class="approval-words" dir="auto">${toolsWords(text)}</p>`}
        <p class="hint">${t("resultFollows")} ${unfinished?.expires_at && t("awaitedUntil", { when: moment(unfinished.expires_at) })}</p>
      </div>
    `;
  }
  if (outcome === "queued" || outcome === "background") {
    return html`
      <${Progress} name=${title} ...${unfinished?.progress} />
      <div class="call-body call-footer">
        <p class="hint">${t("resultFollows")}</p>
        <button type="button" class="button" aria-disabled=${Boolean(!cancel || settling || busy)}
          onClick=${singleClick(onCancel)}>${t("cancel")}</button>
      </div>
      ${problem}
    `;
  }
  if (outcome === "undoFailed" || outcome === "undoUnknown") return html`<p class="call-body">${t(`${outcome}Why`)}</p>`;
  return problem;
}

/** A later call that was made within the card's own. */
export function NestedCall({ later, settling }) {
  const title = visible(toolTitle(later.name));
  const outcome = laterOutcome(later);
  return html`
    <div class="nested-call" role="group" aria-label=${title}>
      <p class="call-head"><span class="call-name">${title}</span><${Outcome} outcome=${outcome} /></p>
      <${LaterCall} later=${later} title=${title} outcome=${outcome} text=${later.result?.text} settling=${settling} />
    </div>
  `;
}
