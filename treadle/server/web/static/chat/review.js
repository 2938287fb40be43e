// A call that someone else must approve. Its owner can follow the request, and withdraw it.

import { api, path } from "../api/client.js";
import { audience, toolTitle } from "../base/audience.js";
import { moment } from "../base/format.js";
import { inWords, visible } from "../base/json.js";
import { t } from "../base/look.js";
import { useAction, useFetched } from "../base/requests.js";
import { html, singleClick, useMemo } from "../base/view.js";
import { Fields } from "../widgets/fields.js";
import { Outcome } from "../widgets/outcome.js";
import { Problem } from "../widgets/problem.js";
import { isReview, reviewIdOf } from "./messages.js";
import { endingsOf } from "./updates.js";

/** By the id of each review that the thread shows: its `request`, its `ending` if it has one, and `withdraw`. */
export function useReviews(conversation, state) {
  const { messages, interrupts, updates, revision } = state;
  const ids = useMemo(
    () => [...messages.map(reviewIdOf).filter(Boolean), ...interrupts.filter(isReview).map(({ id }) => id)],
    [messages, interrupts],
  );
  const endings = useMemo(() => endingsOf(state), [messages, updates]);
  const open = ids.filter((id) => !endings.has(id)).join();
  const url = path`threads/${conversation.id}/approvals`;
  const { data: requests, reload } = useFetched(async () => (open ? api.get(url) : undefined), [open, open && revision]);

  return useMemo(() => {
    const reviewOf = (id) => ({
      request: requests?.find((request) => request.id === id),
      ending: endings.get(id),
      withdraw: () => api.delete(url + path`/${id}`).finally(reload),
    });
    return new Map(ids.map((id) => [id, reviewOf(id)]));
  }, [ids.join(), open, requests]);
}

/** How a review stands until its call has a result. With no request, as in a copy of a thread, nothing more is known. */
export function reviewOutcome({ request }) {
  if (!request) return "open";
  return { pending: "review", approved: "cleared" }[request.status] ?? request.status;
}

/** The ending of a review, in the form of a tool's message. */
export function resultOf({ text, author, data }) {
  const metadata = { decided_by: author, reference: data.key, ...(data.edited && { edited_args: data.args }) };
  const status = ["succeeded", "waiting", "background"].includes(data.outcome) ? "success" : "error";
  return { content: text, artifact: data.artifact, status, response_metadata: metadata };
}

/** `isNamed`: the card's heading is not this call's. */
export function Review({ review, settling, isNamed }) {
  const { request, ending, withdraw } = review;
  const { run, error, busy } = useAction();
  const refusal = error?.status === 409 ? { name: "LateWithdrawal" } : error;
  const verdict = verdictOf(review);
  const isWaiting = !ending && request?.status === "pending";
  if (!(isWaiting || verdict || error)) return null;
  if (!isWaiting) {
    return html`
      <div class="call-body">
        ${verdict && html`<p>${t(verdict.words)} <bdi>${visible(verdict.by)}</bdi></p>`}
        ${verdict?.reason && html`<p class="approval-words">${t("rejectedWhy", { reason: visible(verdict.reason) })}</p>`}
        ${verdict?.args && html`<${Fields} values=${verdict.args} />`}
        <${Problem} error=${refusal} />
      </div>
    `;
  }
  const words = audience.isCustomer ? request.preview : request.description; // a tool's description is for the model
  return html`
    <div class="call-body approval">
      ${isNamed && html`<p class="approval-tool">${t("wantsToCall")} <span class="call-name">${visible(toolTitle(request.name, request.name))}</span></p>`}
      <p class="approval-words">${t(request.pauses_turn ? "reviewPauses" : "reviewWaits")}</p>
      ${words && html`<p class="approval-words muted">${visible(inWords(words))}</p>`}
      <${Fields} values=${request.args} />
      <${Problem} error=${refusal} />
      <div class="buttons">
        <button type="button" class="button" aria-disabled=${Boolean(settling || busy)}
          onClick=${singleClick(() => settling || run(withdraw))}>${t("withdraw")}</button>
        <span class="hint expiry">${t("expires", { when: moment(request.expires_at) })}</span>
      </div>
    </div>
  `;
}

/** What the approver decided, if one has. */
function verdictOf({ request, ending }) {
  const { outcome, reason, edited, args } = ending?.data ?? { ...request, outcome: request?.status };
  const by = ending ? ending.author : request?.decided_by;
  if (!by || ["pending", "withdrawn", "declined", "expired"].includes(outcome)) return null;
  if (outcome === "rejected") return { words: "rejectedBy", by, reason };
  return edited ? { words: "editedBy", by, args } : { words: "approvedBy", by };
}

/** A review that belongs to no one call's card. */
export function ReviewCard({ review, settling }) {
  return html`
    <div class="call" role="group" aria-label=${t("reviewTitle")}>
      <div class="call-head"><strong class="clipped">${t("reviewTitle")}</strong><${Outcome} outcome=${reviewOutcome(review)} /></div>
      <${Review} isNamed review=${review} settling=${settling} />
    </div>
  `;
}
