// A thread as staff read it. Only the model's replies are Markdown.

import { moment } from "../base/format.js";
import { inWords, visible } from "../base/json.js";
import { look, t } from "../base/look.js";
import { html, memo, useMemo, useRef } from "../base/view.js";
import { useFollowing } from "../chat/following.js";
import { keysIn, messagesOf, outcomeOf, reconciled, reviewIdOf, textOf, updateOf } from "../chat/messages.js";
import { brief, Fields } from "../widgets/fields.js";
import { Icon, IconButton } from "../widgets/icon.js";
import { Markdown } from "../widgets/markdown.js";
import { CallOutcome, undoOutcome } from "../widgets/outcome.js";
import { canSay, say } from "./words.js";

export function Transcript({ thread }) {
  const known = useRef([]);
  const messages = useMemo(() => (known.current = reconciled(known.current, messagesOf(thread))), [thread]);
  const { scroller, away, toEnd } = useFollowing(thread.thread_id, false);
  const reviews = new Map(messages.map(updateOf).map((update) => [update?.data?.approval_id, update?.data]));
  const later = new Map(messages.map(updateOf).filter(isAboutCall).flatMap(outcomesIn));
  const ratings = new Map(thread.ratings?.map((rating) => [rating.message_id, rating]));

  const drawn = messages.map((message, at) => {
    const results = message.tool_calls?.map(({ id }) => messages.find((each, i) => i > at && each.tool_call_id === id));
    const outcomes = results?.map((result) => outcomeNow(result, reviews, later));
    const { score, comment } = ratings.get(message.id) ?? {};
    return html`
      <${Message} key=${message.id} message=${message} results=${results} outcomes=${outcomes} customer=${thread.user_id}
        score=${score} comment=${comment} language=${look.state.language} />
    `;
  });
  return html`
    <div class="transcript">
      <div ref=${scroller} class="scroller" role="log" aria-label=${t("messages")} tabindex="0">
        <div class="column lines">
          ${drawn}
          ${!messages.length && html`<p class="empty">${say("noMessages")}</p>`}
          ${thread.pending.map((call) => html`<${Pending} key=${call.id} call=${call} />`)}
        </div>
      </div>
      ${away && html`<${IconButton} kind="to-end" icon="arrow-down" label=${t("toEnd")} onClick=${toEnd} />`}
    </div>
  `;
}

const isAboutCall = (update) => ["approval", "result", "undo"].includes(update?.kind);

const outcomeIn = ({ kind, data }) => (kind === "undo" ? undoOutcome(data.outcome) : data.outcome);

/** Each call that an update tells of, by its key. */
const outcomesIn = (update) => [
  [update.data.key, { name: update.data.name, outcome: outcomeIn(update) }],
  ...(update.data.steps ?? []).map(({ key, name, state }) => [key, { name, outcome: state }]),
];

/** The result of a call that awaited review, or had not finished, says so for good. An update says what became of it. */
function outcomeNow(result, reviews, later) {
  if (!result) return "open";
  const reviewId = reviewIdOf(result);
  if (reviewId) {
    const ending = reviews.get(reviewId);
    return ending ? (later.get(ending.key ?? "") ?? ending).outcome : "pending";
  }
  const told = later.get(result.response_metadata?.reference ?? "");
  if (!told) return outcomeOf(result);
  if (told.name === result.name) return told.outcome;
  const isKnown = (key) => later.has(key) && later.get(key).outcome !== "unknown";
  return outcomeOf(result) === "unknown" && keysIn(result).every(isKnown) ? "failed" : outcomeOf(result);
}

const Message = memo(({ message, results, outcomes, customer, score, comment }) => {
  const update = updateOf(message);
  if (update?.kind === "staff") return html`<${Line} kind="staff" who=${update.author} at=${update.created_at} text=${update.text} />`;
  if (update?.kind === "reminder") return html`<${Line} kind="staff" who=${t("reminder")} at=${update.created_at} text=${update.text} />`;
  if (update?.kind === "result" || update?.kind === "undo") {
    const { name, args = {}, withheld } = update.data;
    const result = { content: update.text, response_metadata: { withheld } };
    return html`<${Call} call=${{ name, args }} result=${result} outcome=${outcomeIn(update)} at=${update.created_at} />`;
  }
  if (update) return html`<${Event} update=${update} />`;
  if (message.type === "human") return html`<${Line} kind="customer" who=${customer} text=${textOf(message)} />`;
  if (message.type !== "ai") return null;
  return html`
    ${
      textOf(message) &&
      html`<div class="line assistant"><p class="eyebrow">${say("assistant")}</p><${Markdown} text=${textOf(message)} /></div>`
    }
    ${score && html`<${Rating} score=${score} comment=${comment} />`}
    ${message.tool_calls?.map((call, at) => html`<${Call} call=${call} result=${results[at]} outcome=${outcomes[at]} />`)}
  `;
});

function Rating({ score, comment }) {
  const verdict = score > 0 ? "good" : "bad";
  return html`
    <div class="rated ${verdict}">
      <p class="eyebrow"><${Icon} name=${score > 0 ? "thumbs-up" : "thumbs-down"} />${say(`rated.${verdict}`)}</p>
      ${comment && html`<p dir="auto">${comment}</p>`}
    </div>
  `;
}

function Line({ kind, who, at, text }) {
  return html`
    <div class="line ${kind}">
      <p class="eyebrow"><bdi>${visible(who ?? "")}</bdi>${at && html` · <time datetime=${at}>${moment(at)}</time>`}</p>
      ${text && html`<p class="bubble" dir="auto">${text}</p>`}
    </div>
  `;
}

function Event({ update: { kind, author, text, data, created_at } }) {
  function words() {
    const name = `event.${data?.event}${author ? "" : "Alone"}`;
    if (kind === "handoff" && canSay(name)) return say(name, { user: author });
    if (kind !== "approval") return visible(text);
    return html`<code>${visible(data.name)}</code><${CallOutcome} outcome=${data.outcome} />${author && say("by", { user: author })}`;
  }
  return html`<p class="event hint">${words()} · <time datetime=${created_at}>${moment(created_at)}</time></p>`;
}

/** `at` is the time of the update that brought the result, if one did. */
function Call({ call, result, outcome, at }) {
  const isWithheld = result?.response_metadata?.withheld;
  return html`
    <details class="call">
      <summary class="call-head">
        <${Icon} name="chevron-right" />
        <span class="call-name">${visible(call.name)}</span>
        <span class="call-brief clipped">${brief(call.args)}</span>
        ${at && html`<time class="call-time" datetime=${at}>${moment(at)}</time>`}
        <${CallOutcome} outcome=${outcome} />
      </summary>
      <div class="call-body call-details">
        ${isWithheld ? html`<p class="muted">${say("withheld")}</p>` : html`<${Fields} values=${call.args} />`}
        ${result && !isWithheld && html`<p class="eyebrow">${t("toldToModel")}</p><p class="call-result" tabindex="0">${textOf(result)}</p>`}
      </div>
    </details>
  `;
}

function Pending({ call }) {
  return html`
    <div class="callout">
      <${Icon} name="clock" />
      <div>
        <strong>${call.approver ? say("awaitsApprover", { tool: call.name, permission: call.approver }) : say("awaitsCustomer", { tool: call.name })}</strong>
        <p>${visible(inWords(call.description))}</p>
      </div>
    </div>
  `;
}
