// The turns, in a scroller that follows the newest words until the reader scrolls away.

import { look, t } from "../base/look.js";
import { html, singleClick, useEffect, useLayoutEffect, useMemo, useRef, useState } from "../base/view.js";
import { Icon, IconButton } from "../widgets/icon.js";
import { Problem } from "../widgets/problem.js";
import { Question } from "./approval.js";
import { textOf, turnsOf } from "./messages.js";
import { Turn } from "./turn.js";

const TURNS_AT_ONCE = 20;
const NEAR_END_PX = 40;

export function Transcript({ conversation, state }) {
  const turns = useMemo(() => turnsOf(state.messages), [state.messages]);
  const { scroller, away, onScroll, toEnd } = useFollowing(turns.at(-1)?.[0].id);

  // A long thread opens on its last turns, and the earlier ones fill in above without holding up the page.
  const [undrawn, setUndrawn] = useState(Math.max(0, turns.length - TURNS_AT_ONCE));
  useEffect(() => {
    const timer = undrawn && setTimeout(() => setUndrawn(Math.max(0, undrawn - TURNS_AT_ONCE)));
    return () => clearTimeout(timer);
  }, [undrawn]);

  return html`
    <div class="transcript ${conversation.busy ? "busy" : ""}">
      <div ref=${scroller} class="scroller" role="region" aria-label=${t("messages")} tabindex="0" onScroll=${onScroll}>
        <div class="column" key=${look.state.language}>
          ${turns.slice(undrawn).map(
            (messages) => html`
              <${Turn} key=${messages[0].id} messages=${messages} conversation=${conversation}
                live=${messages === turns.at(-1) ? state : null} />
            `,
          )}
          <${Status} conversation=${conversation} state=${state} />
        </div>
      </div>
      ${away && html`<${IconButton} kind="to-end" icon="arrow-down" label=${t("toEnd")} onClick=${toEnd} />`}
    </div>
  `;
}

function useFollowing(lastTurn) {
  const scroller = useRef();
  const place = useRef({ following: true, top: 0 }).current;
  const [away, setAway] = useState(false);

  function toEnd() {
    place.following = true;
    scroller.current.scrollTop = scroller.current.scrollHeight;
    place.top = scroller.current.scrollTop;
  }

  function onScroll({ currentTarget: { scrollTop, scrollHeight, clientHeight } }) {
    const gap = scrollHeight - scrollTop - clientHeight;
    // Growth alone widens the gap too, so only a move upwards lets go.
    place.following = scrollTop < place.top && gap > 2 ? false : place.following || gap < NEAR_END_PX;
    place.top = scrollTop;
    setAway(!place.following && gap > NEAR_END_PX);
  }

  useLayoutEffect(toEnd, [lastTurn]);
  useLayoutEffect(() => {
    const { current } = scroller;
    const observer = new ResizeObserver(() => place.following && toEnd());
    observer.observe(current);
    observer.observe(current.firstElementChild);
    // What the reader unfolds must stay under their eyes.
    const onClick = ({ target }) => target.closest("summary, .call-head") && !current.closest(".busy") && (place.following = false);
    current.addEventListener("click", onClick);
    return () => {
      observer.disconnect();
      current.removeEventListener("click", onClick);
    };
  }, [look.state.language]);
  return { scroller, away, onScroll, toEnd };
}

function Status({ conversation, state }) {
  const { failure, interrupts, answered, unfinished, reply, messages } = state;
  const { busy } = conversation;
  const stopped = !busy && !failure && unfinished;
  const asks = interrupts.some(({ id }) => !answered.includes(id));
  const last = messages.at(-1);
  return html`
    <div class="status">
      ${interrupts
        .filter(({ value }) => !value?.call_id)
        .map(
          ({ id, value }) => html`
            <${Question} key=${id} value=${value} hidden=${answered.includes(id)}
              onAnswer=${(answer) => conversation.answer(id, answer)} />
          `,
        )}
      ${busy && html`<div class="working" aria-hidden="true"><i /><i /><i /></div>`}
      ${stopped &&
      html`
        <div class="callout">
          <${Icon} name="info" />
          <p>${t("stopped")} ${reply?.content && t("notKept")}</p>
          <button type="button" class="button" onClick=${singleClick(() => conversation.retry())}>${t("goOn")}</button>
        </div>
      `}
      <${Problem} error=${failure?.error} note=${failure?.unsent && t("unsent")}
        onRetry=${failure?.retry ?? (() => conversation.retry())} />
      <p class="unseen" role="status">
        ${asks ? t("outcome.pending") : busy ? t("working") : last?.type === "ai" && t("answered", { text: textOf(last).slice(0, 300) })}
      </p>
    </div>
  `;
}
