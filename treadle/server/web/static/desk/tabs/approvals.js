// Calls that wait for a second person.

import { api, path } from "../../api/client.js";
import { moment } from "../../base/format.js";
import { inWords, visible } from "../../base/json.js";
import { t } from "../../base/look.js";
import { useAction, useFetched } from "../../base/requests.js";
import { html, notSubmitted, useLayoutEffect, useRef, useState } from "../../base/view.js";
import { EditPreview, useEditPreview } from "../../chat/edit-preview.js";
import { brief, Fields } from "../../widgets/fields.js";
import { CallOutcome } from "../../widgets/outcome.js";
import { Problem } from "../../widgets/problem.js";
import { SchemaFields } from "../../widgets/schema-form.js";
import { Action, Choice, NoteForm, useFocusKept } from "../actions.js";
import { Facts, threadFact, Warning } from "../parts.js";
import { Queue } from "../queue.js";
import { canSay, say, timeSince } from "../words.js";

export const approvals = {
  name: "approvals",
  needs: "approvals",
  route: "approvals",
  View: Queue,
  Item: Request,
  rowOf: ({ id, name, user_id, args, asked_at }) => ({ id, title: `${name} · ${user_id}`, about: brief(args), at: asked_at }),
};

const wordsOf = ({ description, name }) => inWords(description) || name;

function Request({ item, latest, access, onDone, onReopen }) {
  const [mode, setMode] = useState("read");
  const { run, busy, error } = useAction();
  // When the request leaves the queue, or a decision comes too late, the request itself says what became of it.
  const isInDoubt = !busy && (!latest || error?.status === 409);
  const { data: found, error: unread } = useFetched(async () => isInDoubt && api.get(path`approvals/${item.id}`), [isInDoubt]);
  const hasEnded = isInDoubt && (!latest || (Boolean(found) && found.status !== "pending"));
  const hasChanged = !busy && !hasEnded && latest.revision !== item.revision;
  const card = useFocusKept(`${mode}:${hasEnded}:${hasChanged}`);

  // The revision makes the server refuse a decision on anything but what is shown.
  const decide = (decision, onRefused) =>
    run(async () => {
      await api.post(path`approvals/${item.id}?revision=${item.revision}`, decision).catch((refusal) => {
        onRefused?.(refusal);
        throw refusal;
      });
      onDone(say(`done.${decision.type}`, { tool: item.name, user: item.user_id }));
    });
  const onCancel = () => setMode("read");

  function controls() {
    if (hasEnded) return (found || unread) && html`<${Ending} request=${found} />`;
    if (hasChanged) {
      return html`
        <${Warning} title=${say("changed")}><p>${say("changedWhy")}</p><//>
        <div class="buttons"><${Choice} shortcut="N" label=${say("showNew")} onChoose=${onReopen} /></div>
      `;
    }
    if (mode === "edit") return html`<${Editor} item=${item} busy=${busy} refusal=${error} decide=${decide} onCancel=${onCancel} />`;
    if (mode === "reject") {
      return html`
        <${NoteForm} question=${say("whyReject")} label=${t("reject")} kind="destructive" disabled=${busy}
          onSend=${(message) => decide({ type: "reject", message })} onCancel=${onCancel} />
      `;
    }
    return html`
      <div class="buttons">
        <${Action} shortcut="A" icon="check" label=${t("approve")} disabled=${busy} onAct=${() => decide({ type: "approve" })} />
        <${Choice} shortcut="E" label=${t("edit")} disabled=${busy} onChoose=${() => setMode("edit")} />
        <${Choice} shortcut="R" label=${t("reject")} disabled=${busy} onChoose=${() => setMode("reject")} />
      </div>
    `;
  }

  const facts = [
    [say("askedBy"), item.user_id],
    [say("askedAt"), say("momentAndWait", { when: moment(item.asked_at), wait: timeSince(item.asked_at) })],
    [say("expires"), item.expires_at && moment(item.expires_at)],
    [say("permission"), item.approver],
    [say("agent"), item.agent],
    threadFact(item.thread_id, access),
  ];
  return html`
    <div class="sheet stack">
      <div ref=${card} class="call ${hasEnded ? "" : "pending"}">
        <div class="call-head">
          <h2 class="call-name">${visible(item.name)}</h2>
          <bdi class="clipped muted">${visible(item.user_id)}</bdi>
          ${!hasEnded && html`<${CallOutcome} outcome="pending" />`}
        </div>
        <div class="call-body approval">
          ${mode === "edit" && html`<p class="eyebrow">${t("beforeEdit")}</p>`}
          <p class="approval-words">${visible(wordsOf(item))}</p>
          <${Fields} values=${item.args} />
          ${controls()}
          ${!hasEnded && !hasChanged && html`<${Problem} error=${error} />`}
        </div>
      </div>
      <${Facts} facts=${facts} />
    </div>
  `;
}

/** An edit can be approved only once the preview of exactly these arguments is shown. */
function Editor({ item, busy, refusal, decide, onCancel }) {
  const form = useRef();
  const [args, setArgs] = useState(item.args);
  const [unreadable, setUnreadable] = useState(false); // a field's text is not a value, so `args` lacks it
  const preview = useEditPreview(unreadable ? null : args, (args) => api.post(path`approvals/${item.id}/preview`, { args }));
  useLayoutEffect(() => form.current.querySelector("input, select, textarea, button").focus(), []);

  const onInput = () => setUnreadable([...form.current.elements].some(({ validity }) => validity.customError));
  function approve() {
    if (!form.current.reportValidity()) return;
    const edited_action = { name: item.name, args, description: preview.call.description };
    decide({ type: "edit", edited_action }, preview.refresh); // What the edit would do may have changed.
  }
  return html`
    <form ref=${form} class="stack" onSubmit=${notSubmitted} onInput=${onInput}>
      <${SchemaFields} isEdit schema=${item.args_schema ?? {}} values=${args} onChange=${setArgs} />
      ${!preview.unavailable && html`<${EditPreview} preview=${preview} wordsOf=${wordsOf} unreadable=${unreadable} refusal=${refusal} />`}
      <div class="buttons">
        <${Action} shortcut="A" icon="check" label=${t("approveEdited")} disabled=${busy || !preview.call} onAct=${approve} />
        <${Choice} shortcut="Escape" label=${t("cancel")} onChoose=${onCancel} />
      </div>
    </form>
  `;
}

function endingOf({ status, edited, decided_by, user_id }) {
  if (status === "approved" && edited) return "edited";
  // A requester withdraws a request that has paused the turn by rejecting it.
  return status === "rejected" && decided_by === user_id ? "withdrawn" : status;
}

/** What became of a request that left the queue while it was open, and who decided it. */
function Ending({ request }) {
  const name = `ended.${request && endingOf(request)}`;
  if (!canSay(name)) return html`<${Warning} title=${say("notWaiting")}><p>${say("notWaitingWhy")}</p><//>`;
  return html`
    <${Warning} title=${say(name, { user: request.decided_by })}>
      ${request.status === "rejected" && request.reason && html`<p>${visible(request.reason)}</p>`}
    <//>
  `;
}
