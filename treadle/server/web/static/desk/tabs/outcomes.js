// Effects that were started, and that may or may not have happened.

import { api, path } from "../../api/client.js";
import { moment } from "../../base/format.js";
import { visible } from "../../base/json.js";
import { t } from "../../base/look.js";
import { useAction } from "../../base/requests.js";
import { html, useState } from "../../base/view.js";
import { brief, Fields } from "../../widgets/fields.js";
import { History } from "../../widgets/history.js";
import { Outcome } from "../../widgets/outcome.js";
import { Problem } from "../../widgets/problem.js";
import { Choice, NoteForm, useFocusKept } from "../actions.js";
import { Facts, threadFact, Warning } from "../parts.js";
import { Queue } from "../queue.js";
import { say, timeSince } from "../words.js";

export const outcomes = {
  name: "outcomes",
  needs: "outcomes",
  route: "desk/outcomes",
  View: Queue,
  Item: Unknown,
  rowOf: ({ key, tool, user_id, args, started_at }) => ({ id: key, title: `${tool} · ${user_id}`, about: brief(args), at: started_at }),
};

function Unknown({ item, latest, me, access, onDone }) {
  const [outcome, setOutcome] = useState(null);
  const { run, busy, error } = useAction();
  const hasEnded = !latest && !busy;
  const card = useFocusKept(`${outcome}:${hasEnded}`);

  const settle = (note) =>
    run(async () => {
      await api.post(path`effects/${item.key}/settle`, { outcome, note });
      onDone(say(`done.${outcome}`, { tool: item.tool, user: item.user_id }));
    });

  function controls() {
    if (hasEnded) return html`<${Warning} title=${say("settledElsewhere")} />`;
    if (!access.settle) return html`<p class="muted">${say("cannotSettle")}</p>`;
    if (item.user_id === me.user_id) return html`<p class="muted">${say("ownCall")}</p>`;
    if (outcome) {
      return html`
        <${NoteForm} question=${say(`howKnown.${outcome}`)} label=${say(`settle.${outcome}`)} disabled=${busy}
          kind=${outcome === "failed" ? "destructive" : "primary"} onSend=${settle} onCancel=${() => setOutcome(null)} />
      `;
    }
    return html`
      <div class="buttons">
        <${Choice} shortcut="Y" label=${say("tookEffect")} onChoose=${() => setOutcome("succeeded")} />
        <${Choice} shortcut="N" label=${say("tookNoEffect")} onChoose=${() => setOutcome("failed")} />
      </div>
    `;
  }

  const facts = [
    [say("user"), item.user_id],
    [say("startedAt"), say("momentAndWait", { when: moment(item.started_at), wait: timeSince(item.started_at) })],
    [t("referenceName"), item.key],
    [t("note"), item.note],
    threadFact(item.thread_id, access),
  ];
  return html`
    <div class="sheet stack">
      <div ref=${card} class="call">
        <div class="call-head">
          <h2 class="call-name">${visible(item.tool)}</h2>
          <bdi class="clipped muted">${visible(item.user_id)}</bdi>
          ${!hasEnded && html`<${Outcome} outcome="unknown" />`}
        </div>
        <div class="call-body approval">
          <p class="approval-words">${say("checkFirst")}</p>
          <${Fields} values=${item.args} />
          ${controls()}
          <${Problem} error=${error} />
        </div>
      </div>
      <${Facts} facts=${facts} />
      ${item.history?.length > 0 && html`<${History} events=${item.history} />`}
    </div>
  `;
}
