// Effects that were started, and that may or may not have happened, and undos that have failed.

import { moment } from "../../base/format.js";
import { visible } from "../../base/json.js";
import { t } from "../../base/look.js";
import { useAction } from "../../base/requests.js";
import { html } from "../../base/view.js";
import { brief, Fields } from "../../widgets/fields.js";
import { History } from "../../widgets/history.js";
import { Outcome, undoOutcome } from "../../widgets/outcome.js";
import { Problem } from "../../widgets/problem.js";
import { useFocusKept } from "../actions.js";
import { Facts, threadFact, Warning } from "../parts.js";
import { Queue } from "../queue.js";
import { isFailedUndo, Settling, toolOf } from "../settling.js";
import { say, timeSince } from "../words.js";

export const outcomes = {
  name: "outcomes",
  needs: "outcomes",
  route: "desk/outcomes",
  View: Queue,
  Item: Unknown,
  rowOf: (entry) => ({
    id: entry.key,
    title: `${toolOf(entry)} · ${entry.user_id}`,
    about: brief(entry.args),
    at: entry.started_at,
    tag: entry.undo_of && t(`outcome.${undoOutcome(entry.outcome)}`),
  }),
};

function Unknown({ item, latest, me, access, onDone }) {
  const action = useAction();
  const hasEnded = !latest && !action.busy;
  const card = useFocusKept(hasEnded);
  const hasFailed = isFailedUndo(item);

  function controls() {
    if (hasEnded) return html`<${Warning} title=${say(hasFailed ? "dealtWithElsewhere" : "settledElsewhere")} />`;
    if (!access.settle && !(hasFailed && access.undo)) return html`<p class="muted">${say("cannotSettle")}</p>`;
    if (item.user_id === me.user_id) return html`<p class="muted">${say("ownCall")}</p>`;
    return html`<${Settling} hasKeys entry=${item} access=${access} action=${action} onDone=${onDone} />`;
  }

  const facts = [
    [say("user"), item.user_id],
    [say("startedAt"), say("momentAndWait", { when: moment(item.started_at), wait: timeSince(item.started_at) })],
    [t("referenceName"), item.key],
    [t("undoesCall"), item.undo_of],
    [t("note"), item.note],
    threadFact(item.thread_id, access),
  ];
  return html`
    <div class="sheet stack">
      <div ref=${card} class="call">
        <div class="call-head">
          <h2 class="call-name">${visible(item.undo_of ? t("undoOf", { name: toolOf(item) }) : item.tool)}</h2>
          <bdi class="clipped muted">${visible(item.user_id)}</bdi>
          ${!hasEnded && html`<${Outcome} outcome=${item.outcome} />`}
        </div>
        <div class="call-body approval">
          <p class="approval-words">${say(hasFailed ? "stillStands" : item.undo_of ? "checkUndoFirst" : "checkFirst")}</p>
          <${Fields} values=${item.args} />
          ${controls()}
          <${Problem} error=${action.error} />
        </div>
      </div>
      <${Facts} facts=${facts} />
      ${item.history?.length > 0 && html`<${History} events=${item.history} />`}
    </div>
  `;
}
