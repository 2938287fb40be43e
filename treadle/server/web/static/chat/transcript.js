// The turns, and under them how the last one stands.

import { audience } from "../base/audience.js";
import { look, t } from "../base/look.js";
import { html, singleClick, useEffect, useMemo, useState } from "../base/view.js";
import { Icon, IconButton } from "../widgets/icon.js";
import { useEditing } from "../widgets/inline-editor.js";
import { Problem } from "../widgets/problem.js";
import { Question } from "./approval.js";
import { useFollowing } from "./following.js";
import { useLaterCalls } from "./later-calls.js";
import { isApproval, isReview, stepsOf, textOf, turnsOf, updateOf } from "./messages.js";
import { useRatings } from "./rating.js";
import { ReviewCard, useReviews } from "./review.js";
import { MessageEditor, Turn } from "./turn.js";
import { noticeOf } from "./update.js";
import { isHeld, waitingMessages } from "./updates.js";
import { asShown, useVersions } from "./versions.js";

const TURNS_AT_ONCE = 20;
const LONGEST_TIMER_MS = 2 ** 31 - 1;

export function Transcript({ conversation, state: stored }) {
  const state = asShown(stored);
  const turns = useMemo(() => turnsOf(state.messages), [state.messages]);
  const versions = useVersions(conversation, state, turns);
  const reviews = useReviews(conversation, state);
  const laterCalls = useLaterCalls(conversation, state);
  const ratings = useRatings(conversation, state);
  const { updates, lastEntered, queued } = state;
  const waiting = useMemo(() => waitingMessages(state), [state.messages, updates, lastEntered, queued]);
  // The page jumps to a turn that the user begins. An update leaves a reader who has scrolled up where they are.
  const lastOwnId = useMemo(
    () => turnsOf([...stored.messages, ...waitingMessages(stored)]).findLast(([first]) => first.type !== "update")?.[0].id,
    [stored.messages, updates, queued],
  );
  const { scroller, away, toEnd } = useFollowing(lastOwnId, conversation.busy && !conversation.takesMessage);
  // A message that was kept for staff, or is in the queue, has no checkpoint at which an edit could begin.
  const isFixed = ({ id }) => updates.some((update) => update.message_id === id) || queued.some((each) => each.id === id);
  const held = isHeld(state);

  // A long thread opens on its last turns, and the earlier ones fill in above without holding up the page.
  const [undrawn, setUndrawn] = useState(Math.max(0, turns.length - TURNS_AT_ONCE));
  useEffect(() => {
    const timer = undrawn && setTimeout(() => setUndrawn(Math.max(0, undrawn - TURNS_AT_ONCE)));
    return () => clearTimeout(timer);
  }, [undrawn]);

  return html`
    <div class="transcript ${conversation.busy ? "busy" : ""}">
      <div ref=${scroller} class="scroller" role="region" aria-label=${t("messages")} tabindex="0">
        <div class="column">
          ${[...turns.slice(undrawn), ...turnsOf(waiting)].map(
            (messages) => html`
              <${Turn} key=${messages[0].id} messages=${messages} conversation=${conversation}
                reviews=${reviews} held=${held} isFixed=${isFixed(messages[0])} settling=${reviews.size > 0 && state.settling}
                laterCalls=${laterCalls.filter(({ replyId }) => messages.some(({ id }) => id === replyId))}
                ratings=${ratings} versions=${versions.get(messages[0].id)} language=${look.state.language} live=${messages === turns.at(-1) ? state : null} />
            `,
          )}
          <${Status} conversation=${conversation} state=${state} reviews=${reviews} waiting=${waiting} />
        </div>
      </div>
      ${away && html`<${IconButton} kind="to-end" icon="arrow-down" label=${t("toEnd")} onClick=${toEnd} />`}
    </div>
  `;
}

function Status({ conversation, state, reviews, waiting }) {
  const { failure, lateAnswer, outdated, interrupts, answered, unfinished, next, replies, messages } = state;
  const { busy } = conversation;
  useExpiry(conversation, interrupts);
  const held = isHeld(state);
  const isWorking = busy && !held;
  const asks = interrupts.some((interrupt) => !answered.includes(interrupt.id) && !isReview(interrupt));
  // An approval goes on its call's card. A call that a paused subgraph made is not in the thread yet, and has none.
  const step = stepsOf(turnsOf(messages).at(-1) ?? []).at(-1);
  const hasCard = (id) => step?.reply.tool_calls?.some((call) => call.id === id) && !step.results.has(id);
  const lastWords = announcementOf(waiting.at(-1) ?? messages.at(-1));
  // Trying a refused answer again would regenerate the turn, which is not what its sender meant.
  const isRefusedAnswer = failure?.error.name === "InvalidAnswerError";
  const stopped = !busy && !held && unfinished && (!failure || isRefusedAnswer);
  // A graph's breakpoint looks the same as a stop, so these words fit both.
  const namesNodes = conversation.agent.from_graph && !audience.isCustomer;
  const where = namesNodes ? t("pausedBefore", { nodes: [...new Set(next)].join(", ") }) : t("stopped");
  const expired = Object.values(state.approvals).some(({ status }) => status === "expired");
  const retry = failure?.retry ?? (!held && (() => conversation.retry()));
  return html`
    <div class="status">
      ${interrupts
        .filter((interrupt) => !(isApproval(interrupt) && hasCard(interrupt.value.call_id)))
        .map(({ id, value }) => {
          if (isReview({ value })) return html`<${ReviewCard} key=${id} review=${reviews.get(id)} settling=${state.settling} />`;
          return html`
            <${Question} key=${id} value=${value} hidden=${answered.includes(id)} settling=${state.settling} held=${held}
              onAnswer=${(answer) => conversation.answer(id, answer)}
              onPreview=${(args) => conversation.preview(id, args)} />
          `;
        })}
      ${isWorking && html`<div class="working" aria-hidden="true"><i /><i /><i /></div>`}
      ${
        stopped &&
        html`
        <div class="callout">
          <${Icon} name="info" />
          <p>${expired ? t("expiredWhy") : where} ${replies.some(({ content }) => content) && t("notKept")}</p>
          <button type="button" class="button" onClick=${singleClick(() => conversation.retry())}>${t("goOn")}</button>
        </div>
      `
      }
      ${
        state.version &&
        html`
        <div class="callout" role="note">
          <${Icon} name="info" />
          <p>${t("earlierVersion")}</p>
          <button type="button" class="button" onClick=${() => conversation.set({ version: null })}>${t("toLatest")}</button>
        </div>
      `
      }
      <${Problem} error=${lateAnswer} />
      <${Problem} error=${outdated?.error} note=${t(outdated?.unsent ? "outdatedUnsent" : "outdatedAdvice")} />
      ${
        failure?.error.name === "ModelModerationError"
          ? html`<${RefusedContent} error=${failure.error} message=${turnsOf(messages).at(-1)?.[0]} conversation=${conversation} />`
          : html`<${Problem} error=${failure?.error} note=${failure?.unsent && t("unsent")} onRetry=${!isRefusedAnswer && retry} />`
      }
      <p class="unseen" role="status">
        ${asks && !held ? t("outcome.pending") : isWorking ? t("working") : lastWords}
      </p>
    </div>
  `;
}

/** What a screen reader says of the newest message. */
function announcementOf(message) {
  if (message?.type === "update") return noticeOf(updateOf(message)).slice(0, 300);
  return message?.type === "ai" && t("answered", { text: textOf(message).slice(0, 300) });
}

/** Trying again would only send the model a placeholder for what was refused, so this offers an edit. */
function RefusedContent({ error, message, conversation }) {
  const { editing, open, close } = useEditing();
  if (editing) return html`<${MessageEditor} message=${message} conversation=${conversation} onClose=${close} />`;
  return html`<${Problem} error=${error} action=${t("rephrase")} onRetry=${message?.type === "human" && open} />`;
}

/** Reads the thread again when the first approval is due to expire. The server's clock decides whether it has. */
function useExpiry(conversation, interrupts) {
  const due = Math.min(...interrupts.filter(isApproval).map(({ value }) => Date.parse(value.expires_at)));
  const { busy } = conversation;
  useEffect(() => {
    const wait = due - Date.now() + 1000;
    if (busy || !(wait > 0 && wait < LONGEST_TIMER_MS)) return;
    const timer = setTimeout(() => conversation.load(), wait);
    return () => clearTimeout(timer);
  }, [due, busy]);
}
