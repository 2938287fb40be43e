// One tool call, from its arguments to its result.

import { duration, number } from "../base/format.js";
import { pretty } from "../base/json.js";
import { look, t } from "../base/look.js";
import { html, useLayoutEffect, useMemo, useRef, useState } from "../base/view.js";
import { CodeBlock } from "../widgets/blocks.js";
import { brief, Fields } from "../widgets/fields.js";
import { Icon } from "../widgets/icon.js";
import { Outcome } from "../widgets/outcome.js";
import { Approval } from "./approval.js";
import { artifactView } from "./artifact.js";
import { attachmentsOf, isApproval, outcomeOf, textOf } from "./messages.js";

/** `live` is the conversation's state, for a call that may still get a result. `isAnswer`: no reply follows it. */
export function CallCard({ call, result, live, isAnswer, conversation }) {
  const question = !result && live?.interrupts.filter(isApproval).find(({ value }) => value.call_id === call.id);
  const asks = question && !live.answered.includes(question.id);
  const working = live?.running || live?.sending;
  const outcome = result ? outcomeOf(result) : asks ? "pending" : working ? "running" : "open";
  const { seconds, edited_args: edited, reference } = result?.response_metadata ?? {};
  const view = useMemo(() => result && artifactView(result.artifact), [result, look.state.language]);
  const [toggled, setToggled] = useState(null);
  const open = toggled ?? (outcome === "succeeded" && isAnswer && !view);

  // The buttons go with the answer. Focus stays on this card, where a second Enter cannot approve the next one.
  const head = useRef();
  const answered = useRef(false);
  useLayoutEffect(() => {
    if (answered.current && !asks) head.current.focus({ preventScroll: true });
    answered.current = false;
  }, [asks]);
  const onAnswer = (answer) => {
    answered.current = true;
    return conversation.answer(question.id, answer);
  };

  return html`
    <div class="call ${outcome}" role="group" aria-label=${call.name}>
      <button ref=${head} type="button" class="call-head" aria-expanded=${open} onClick=${() => setToggled(!open)}>
        <${Icon} name="chevron-right" />
        <span class="call-name">${call.name}</span>
        <span class="call-brief clipped">${brief(edited ?? call.args)}</span>
        ${edited && html`<span class="tag">${t("edited")}</span>`}
        ${typeof seconds === "number" && html`<span class="call-time">${duration(seconds)}</span>`}
        <${Outcome} outcome=${outcome} />
      </button>
      ${outcome === "running" && html`<${Progress} name=${call.name} ...${live.progress[call.id]} />`}
      ${question && html`<${Approval} key=${question.id} request=${question.value} hidden=${!asks} onAnswer=${onAnswer} />`}
      ${outcome === "failed" && html`<p class="call-error" tabindex="0">${textOf(result)}</p>`}
      ${
        outcome === "unknown" &&
        html`
        <div class="call-body">
          <p><strong>${t("unknownTitle")}</strong> ${t("unknownAdvice")}</p>
          ${reference && html`<p>${t("reference")} <code>${reference}</code></p>`}
        </div>
      `
      }
      ${open && html`<${Details} call=${call} result=${outcome !== "failed" && result} edited=${edited} />`}
      ${view}
    </div>
  `;
}

function Progress({ name, message, done, total }) {
  if (!message && !total) return null;
  return html`
    <div class="call-progress">
      <span>${message}</span>
      ${
        total &&
        html`
        <span class="call-time">${number(done ?? 0)} / ${number(total)}</span>
        <progress aria-label=${name} value=${done ?? 0} max=${total} />
      `
      }
    </div>
  `;
}

function Details({ call, result, edited }) {
  const artifact = result?.artifact ?? null;
  return html`
    <div class="call-body call-details">
      <p class="eyebrow">${t("arguments")}</p>
      <${Fields} values=${edited ?? call.args} />
      ${edited && html`<p class="eyebrow">${t("beforeEdit")}</p><${Fields} values=${call.args} />`}
      ${
        result &&
        html`
        <p class="eyebrow">${t("result")}</p>
        <p class="call-result" tabindex="0">${textOf(result)}</p>
        ${attachmentsOf(result).map(({ type }) => html`<span class="tag">${t("attachment", { type })}</span>`)}
      `
      }
      ${artifact !== null && html`<${CodeBlock} caption="JSON" code=${pretty(artifact)} />`}
    </div>
  `;
}
