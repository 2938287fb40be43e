// One tool call, from its arguments to its result.

import { audience, toolTitle } from "../base/audience.js";
import { duration } from "../base/format.js";
import { pretty, visible } from "../base/json.js";
import { look, t } from "../base/look.js";
import { html, useLayoutEffect, useMemo, useRef, useState } from "../base/view.js";
import { CodeBlock } from "../widgets/blocks.js";
import { brief, Fields } from "../widgets/fields.js";
import { Icon } from "../widgets/icon.js";
import { Outcome } from "../widgets/outcome.js";
import { Approval } from "./approval.js";
import { artifactView } from "./artifact.js";
import { LaterCall, NestedCall } from "./later-call.js";
import { laterOutcome } from "./later-calls.js";
import { attachmentsOf, isApproval, isReview, keysIn, outcomeOf, reviewIdOf, textOf } from "./messages.js";
import { Progress } from "./progress.js";
import { resultOf, Review, reviewOutcome } from "./review.js";

/**
 * `live` is the conversation's state, for a call that may still get a result. `isAnswer`: no reply follows it.
 * `laterCalls` are this call and those within it, if they have outlasted their turn.
 */
export function CallCard({ call, result: reply, live, isAnswer, conversation, reviews, laterCalls, held, settling }) {
  // A call that awaits review has a reply that only says so. Its result comes later, as an update.
  const deferred = reply && reviews.get(reviewIdOf(reply));
  const firstResult = useMemo(() => (deferred ? deferred.ending && resultOf(deferred.ending) : reply), [reply, deferred]);
  const later = laterCalls.find(({ isOwn }) => isOwn);
  const result = useMemo(() => (later?.result ? replaced(firstResult, later.result) : firstResult), [firstResult, later?.result]);
  const unfinished = Boolean(live) && !reply;
  const pauses = unfinished ? live.interrupts.filter((each) => isApproval(each) && each.value.call_id === call.id) : [];
  const approvals = pauses.filter((each) => !isReview(each));
  const pausedFor = pauses.filter(isReview);
  const waiting = approvals.filter(({ id }) => !live.answered.includes(id));
  const working = unfinished && (live.running || live.sending);
  const recorded = unfinished && Object.hasOwn(live.callOutcomes, call.id) ? live.callOutcomes[call.id] : null;
  const decision = unfinished && !waiting.length ? decisionOn(call, live) : null;
  const unconfirmed = approvals.some(({ id }) => live.unconfirmed.includes(id));
  const review = deferred || reviews.get(pausedFor[0]?.id);
  const firstOutcome = currentOutcome({ result: firstResult, review, asks: waiting.length > 0, unconfirmed, decision, working, recorded });
  // A call that ended because an effect within it had no outcome has simply failed, once that outcome is known.
  const isKnown = (key) => laterCalls.some((each) => each.key === key && laterOutcome(each) !== "unknown");
  const isClearedUp = firstOutcome === "unknown" && firstResult && keysIn(firstResult).every(isKnown);
  const outcome = (later && laterOutcome(later)) ?? (isClearedUp ? "failed" : firstOutcome);
  const hasSucceeded = (later?.result?.data.outcome ?? firstOutcome) === "succeeded";
  const { seconds, edited_args: ranWith, reference = recorded?.key } = result?.response_metadata ?? {};
  const edited = ranWith ?? (decision?.edited ? decision.args : undefined);
  const args = edited ?? recorded?.args ?? call.args;
  const view = useMemo(() => result && artifactView(result.artifact), [result, look.state.language]);
  const [toggled, setToggled] = useState(null);
  const open = toggled ?? (["succeeded", "failed"].includes(outcome) && isAnswer && !view && !audience.isCustomer);
  const decidedBy = result?.response_metadata?.decided_by ?? decision?.decided_by;
  // No one can agree to "a step", so a tool that asks and has no title goes by its own name.
  const asksItself = approvals.some(({ value }) => !value.nested && !value.preview);
  const title = toolTitle(call.name, asksItself ? call.name : undefined);

  // The buttons go with the answer. Focus stays on this card, where a second Enter cannot approve the next one.
  const head = useRef();
  const answered = useRef(false);
  useLayoutEffect(() => {
    if (answered.current) head.current.focus({ preventScroll: true });
    answered.current = false;
  }, [waiting.length]);
  const onAnswer = (id, answer) => {
    answered.current = true;
    return conversation.answer(id, answer);
  };

  return html`
    <div class="call ${outcome}" role="group" aria-label=${title}>
      <button ref=${head} type="button" class="call-head" aria-expanded=${open} onClick=${() => setToggled(!open)}>
        <${Icon} name="chevron-right" />
        <span class="call-name">${title}</span>
        <span class="call-brief clipped">${!audience.isCustomer && brief(args)}</span>
        ${edited && html`<span class="tag">${t("edited")}</span>`}
        ${typeof seconds === "number" && !later && !audience.isCustomer && html`<span class="call-time">${duration(seconds)}</span>`}
        <${Outcome} outcome=${outcome} />
      </button>
      ${working && html`<${Progress} name=${title} ...${live.progress[call.id]} />`}
      ${approvals.map(
        ({ id, value }) => html`
          <${Approval} key=${id} request=${value} hidden=${live.answered.includes(id)} settling=${live.settling} held=${held}
            onAnswer=${(answer) => onAnswer(id, answer)} onPreview=${(edit) => conversation.preview(id, edit)} />
        `,
      )}
      ${deferred && html`<${Review} review=${deferred} settling=${settling} />`}
      ${pausedFor.map(
        ({ id, value }) => html`<${Review} key=${id} review=${reviews.get(id)} settling=${settling} isNamed=${value.nested} />`,
      )}
      ${later && html`<${LaterCall} later=${later} title=${title} outcome=${outcome} text=${result && textOf(result)} settling=${settling} />`}
      ${laterCalls.map((each) => each !== later && html`<${NestedCall} key=${each.key} later=${each} settling=${settling} />`)}
      ${outcome === "lapsed" && html`<p class="call-body">${t("lapsedWhy")}</p>`}
      ${
        outcome === "unknown" &&
        html`
        <div class="call-body">
          <p><strong>${t(firstOutcome === "waiting" ? "timedOut" : "unknownTitle")}</strong> ${t("unknownAdvice")}</p>
          ${reference && html`<p>${t("reference")} <code>${reference}</code></p>`}
        </div>
      `
      }
      ${
        open &&
        html`<${Details} call=${call} args=${args} edited=${edited} decidedBy=${decidedBy}
        result=${!audience.isCustomer && result} hasSucceeded=${hasSucceeded} />`
      }
      ${view}
    </div>
  `;
}

/** The result that an update brings. Who decided the call, and its edit, are still those of the first. */
function replaced(first, update) {
  const { decided_by, edited_args } = first?.response_metadata ?? {};
  return { ...resultOf(update), response_metadata: { decided_by, edited_args, reference: update.data.key } };
}

/** What the server has recorded of the call's own approval. `queued`: the run that acts on it waits its turn. */
function decisionOn(call, { approvals, answered, carriedOut }) {
  const isOwn = ([, { call_id: callId, tool }]) => callId === call.id && tool === call.name;
  const [id, approval] = Object.entries(approvals).find(isOwn) ?? [];
  return approval && { ...approval, queued: answered.includes(id) && id !== carriedOut };
}

/** `recorded` is the ledger's entry, which is all that is known of a call whose run was stopped. */
function currentOutcome({ result, review, asks, unconfirmed, decision, working, recorded }) {
  if (review?.ending) return review.ending.data.outcome;
  if (result) return outcomeOf(result);
  if (asks) return "pending";
  if (review) return reviewOutcome(review);
  if (unconfirmed) return "sending";
  if (decision && !["pending", "approved"].includes(decision.status)) return decision.status;
  if (decision?.queued && !recorded) return "approved";
  if (working) return "running";
  if (recorded?.outcome === "running") return "unknown"; // no run that this page follows will report on it
  return recorded?.outcome ?? "open";
}

/** The text of any result but a success is advice to the model, and is labelled so. */
function Details({ call, args, edited, decidedBy, result, hasSucceeded }) {
  const artifact = result?.artifact ?? null;
  return html`
    <div class="call-body call-details">
      <p class="eyebrow">${t("arguments")}</p>
      <${Fields} values=${args} />
      ${edited && html`<p class="eyebrow">${t("beforeEdit")}</p><${Fields} values=${call.args} />`}
      ${decidedBy && html`<p class="eyebrow">${t("decidedBy")}</p><p class="call-decider"><bdi>${visible(String(decidedBy))}</bdi></p>`}
      ${
        result &&
        html`
        <p class="eyebrow">${t(hasSucceeded ? "result" : "toldToModel")}</p>
        <p class=${result.status === "error" ? "call-error" : "call-result"} tabindex="0">${textOf(result)}</p>
        ${attachmentsOf(result).map(({ type }) => html`<span class="tag">${t("attachment", { type })}</span>`)}
      `
      }
      ${artifact !== null && html`<${CodeBlock} caption="JSON" code=${pretty(artifact)} />`}
    </div>
  `;
}
