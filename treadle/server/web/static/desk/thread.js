// A customer's thread, which a member of staff can read, take over, answer and hand back.

import { api, insisting, newId, path } from "../api/client.js";
import { moment } from "../base/format.js";
import { visible } from "../base/json.js";
import { t } from "../base/look.js";
import { useAction } from "../base/requests.js";
import { inTab } from "../base/saved.js";
import { useStore } from "../base/store.js";
import { html, singleClick, useLayoutEffect, useState } from "../base/view.js";
import { IconButton } from "../widgets/icon.js";
import { Problem } from "../widgets/problem.js";
import { TextBox } from "../widgets/text-box.js";
import { Action, Choice, useFocusKept } from "./actions.js";
import { saveFile } from "./download.js";
import { Key } from "./keys.js";
import { Polled } from "./polled.js";
import { Timeline } from "./timeline.js";
import { Transcript } from "./transcript.js";
import { say } from "./words.js";

export function Thread({ id, me, opensTimeline = false, onTaken, onDone }) {
  const url = path`staff/threads/${id}`;
  const [polled] = useState(() => new Polled(url));
  useLayoutEffect(() => polled.follow(), []);
  const { data: thread, error: readError } = useStore(polled);
  const { run, busy, error } = useAction();
  const [hasTaken, setHasTaken] = useState(false);
  const [showsTimeline, setShowsTimeline] = useState(opensTimeline);
  const { status, held_by: holder, held_until: until, reason } = thread?.handoff ?? {};
  const isMine = status === "held" && holder === me.user_id;
  const head = useFocusKept(`${status}:${holder}`);
  if (!thread) return html`<div class="sheet"><${Problem} error=${readError} /></div>`;

  const takeOver = () =>
    run(async () => {
      setHasTaken(true);
      setShowsTimeline(false);
      await api.post(`${url}/takeover`, { force: status === "held" }).finally(() => polled.refresh());
      onTaken?.();
    });
  const handBack = () =>
    run(async () => {
      await api.post(`${url}/handback`).finally(() => polled.refresh());
      onDone(say("done.handback", { user: thread.user_id }));
    });
  const saveCase = () => run(() => saveFile(`${url}/case`, `${id}.yaml`));

  function standing() {
    if (isMine) return say("youHold", { when: moment(until) });
    return status === "held" ? say("colleagueHolds", { user: holder }) : say(`standing.${status}`);
  }

  // The buttons are keyed, so that one whose meaning has changed is a new button, without the focus.
  return html`
    <div ref=${head} class="thread-head">
      <div>
        <h2 class="clipped"><bdi>${visible(thread.user_id)}</bdi> <span class="muted">${visible(thread.title || "")}</span></h2>
        <p class="hint" role="status">${standing()}</p>
        ${reason && html`<p class="hint thread-reason">${say("reason", { reason })}</p>`}
      </div>
      <${Choice} shortcut="L" label=${say(showsTimeline ? "showMessages" : "timeline")} onChoose=${() => setShowsTimeline(!showsTimeline)} />
      <div key="${status}:${holder}" class="buttons">
        <${Choice} label=${say("saveCase")} disabled=${Boolean(busy)} onChoose=${saveCase} />
        ${
          !isMine &&
          html`<${Action} shortcut="T" kind=${status === "held" ? "" : "primary"} disabled=${Boolean(busy)} onAct=${takeOver}
            label=${say(status === "held" ? "takeFromColleague" : "takeOver")} />`
        }
        ${
          (isMine || status === "requested") &&
          html`<${Action} shortcut="H" kind="" label=${say(isMine ? "handBack" : "dismiss")} disabled=${Boolean(busy)}
            onAct=${handBack} />`
        }
      </div>
      <${Problem} error=${error ?? (readError?.mayPass ? null : readError)} />
    </div>
    ${showsTimeline ? html`<${Timeline} url="${url}/timeline" />` : html`<${Transcript} thread=${thread} />`}
    <${Reply} key=${isMine} url=${url} draftName="reply:${me.user_id}:${id}" isMine=${isMine} takesFocus=${isMine && hasTaken}
      onSent=${() => polled.refresh()} />
  `;
}

/** The tab keeps the draft, and the id that it was sent with, so that sending it again cannot make a second reply. */
function Reply({ url, draftName, isMine, takesFocus, onSent }) {
  const saved = () => JSON.parse(inTab.get(draftName)) ?? { text: "" };
  const [draft, setDraft] = useState(saved);
  const { run, busy, error } = useAction();
  if (!isMine && !draft.text) return null;

  function keep(changes) {
    const changed = { ...saved(), ...changes };
    inTab.set(draftName, (changed.text || changed.sent) && JSON.stringify(changed));
    setDraft(changed);
  }

  async function deliver() {
    const { text: typed, sent: earlier } = saved();
    const sent = earlier?.text === typed.trim() ? earlier : { text: typed.trim(), id: newId() };
    keep({ sent });
    await insisting((signal) => api.post(`${url}/replies`, sent, undefined, signal), { tries: 2 });
    const { text } = saved(); // They may have begun the next reply meanwhile.
    keep({ text: text.startsWith(typed) ? text.slice(typed.length) : text, sent: undefined });
    onSent();
  }

  const isBlocked = Boolean(busy) || !isMine || !draft.text.trim();
  const send = () => isBlocked || run(deliver);
  return html`
    <div class="column composer">
      <${Problem} error=${error} note=${t("unsent")} />
      <p class="composer-note" role="status">${!isMine && say("takeToSend")}</p>
      <div class="composer-box">
        <${TextBox} id="reply" aria-label=${say("reply")} placeholder=${say("reply")} aria-keyshortcuts="R" maxlength="10000"
          takesFocus=${takesFocus} value=${draft.text} onText=${(text) => keep({ text })} onEnter=${send} />
        <${Key} name="R" kind="to-enter" /><${Key} name="Esc" kind="to-leave" />
        <${IconButton} kind="primary" icon=${busy ? "loader-circle" : "arrow-up"} label=${t("send")} aria-disabled=${isBlocked}
          onClick=${singleClick(send)} />
      </div>
    </div>
  `;
}
