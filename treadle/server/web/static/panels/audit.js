// The calls that were effects, or were put to someone, and what staff did in the user's threads.

import { api, path } from "../api/client.js";
import { audience, toolTitle } from "../base/audience.js";
import { moment } from "../base/format.js";
import { visible } from "../base/json.js";
import { t } from "../base/look.js";
import { usePages } from "../base/requests.js";
import { STRINGS } from "../base/strings.js";
import { html } from "../base/view.js";
import { addressOf } from "../shell/navigation.js";
import { brief, Fields } from "../widgets/fields.js";
import { History } from "../widgets/history.js";
import { CallOutcome, entryOutcome } from "../widgets/outcome.js";
import { Problem } from "../widgets/problem.js";

export function Audit({ revision, onLeave }) {
  const fetchPage = ({ limit, offset }) => api.get(path`audit?limit=${limit}&offset=${offset}`);
  const { data: entries, error, reload, more } = usePages(fetchPage, [revision]);
  return html`
    <p class="muted">${t("auditAbout")}</p>
    <${Problem} error=${error} onRetry=${reload} />
    ${entries?.length === 0 && html`<p class="empty">${t("noAudit")}</p>`}
    <ul class="rows">${entries?.map((entry) => html`<${Entry} key=${entry.key} entry=${entry} onLeave=${onLeave} />`)}</ul>
    ${more && html`<button type="button" class="button quiet" onClick=${more}>${t("showMore")}</button>`}
  `;
}

/** What a member of staff did has a name such as "staff:read" in place of a tool's. */
const isByStaff = ({ tool }) => tool.startsWith("staff:");

function titleOf(entry) {
  if (entry.undo_of) return t("undoOf", { name: toolTitle(entry.tool.slice("undo:".length)) });
  if (!isByStaff(entry)) return toolTitle(entry.tool);
  const name = `staffDid.${entry.tool.slice("staff:".length)}`;
  return t(name in STRINGS ? name : "staffDid.other");
}

function Entry({ entry, onLeave }) {
  const facts = {
    [isByStaff(entry) ? "staff" : "decidedBy"]: entry.decided_by,
    settledBy: entry.settled_by,
    note: !audience.isCustomer && entry.note,
    referenceName: entry.key,
    withinCall: entry.parent_key,
    undoesCall: entry.undo_of,
  };
  const known = Object.entries(facts).filter(([, value]) => value);
  return html`
    <li>
      <details>
        <summary class="entry">
          <code class="clipped">${titleOf(entry)}</code>
          <${CallOutcome} outcome=${entryOutcome(entry)} />
          <span class="hint clipped">${brief(entry.args)}</span>
          <time class="hint" datetime=${entry.started_at}>${moment(entry.started_at)}</time>
        </summary>
        <div class="stack entry-body">
          <${Fields} values=${entry.args} />
          <dl class="fields">${known.map(([name, value]) => html`<dt>${t(name)}</dt><dd>${visible(value)}</dd>`)}</dl>
          ${entry.history.length > 0 && html`<${History} events=${entry.history} />`}
          ${entry.thread_id && html`<a href=${addressOf(entry.thread_id)} onClick=${onLeave}>${t("openChat")}</a>`}
        </div>
      </details>
    </li>
  `;
}
