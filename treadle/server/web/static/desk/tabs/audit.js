// Calls, decisions and what staff did, the newest first.

import { api } from "../../api/client.js";
import { moment } from "../../base/format.js";
import { visible } from "../../base/json.js";
import { t } from "../../base/look.js";
import { useAction, usePages } from "../../base/requests.js";
import { html, submitted, useEffect, useState } from "../../base/view.js";
import { brief, Fields } from "../../widgets/fields.js";
import { History } from "../../widgets/history.js";
import { Icon } from "../../widgets/icon.js";
import { CallOutcome, entryOutcome } from "../../widgets/outcome.js";
import { Problem } from "../../widgets/problem.js";
import { saveFile } from "../download.js";
import { Facts, threadFact } from "../parts.js";
import { filledIn } from "../query.js";
import { isFailedUndo, Settling, Undoing } from "../settling.js";
import { say } from "../words.js";

export const audit = { name: "audit", needs: "audit", View: Audit };

const OUTCOMES = "pending approved running waiting succeeded failed unknown rejected declined expired lapsed refused withdrawn";
const UNDO_CHECK_MS = 2000;

function Audit({ me, access }) {
  const [filters, setFilters] = useState({});
  const fetchPage = (page) => api.get(`desk/audit?${new URLSearchParams({ ...filters, ...page })}`);
  const { data: entries, error, reload, more } = usePages(fetchPage, [filters]);
  const download = useAction();
  const [hasActed, setActed] = useState(false);

  // A worker does an undo, so the list is read again until it has. Only then, since staff's readings are audited.
  useEffect(() => {
    const isUndoing = hasActed && entries?.some((entry) => entryOutcome(entry) === "undoing");
    const timer = isUndoing && setTimeout(reload, UNDO_CHECK_MS);
    return () => clearTimeout(timer);
  }, [hasActed, entries]);

  function onActed() {
    setActed(true);
    reload();
  }

  // The list is brought up to the form too, so that the file holds what the page shows.
  function onDownload({ currentTarget: { form } }) {
    if (!form.reportValidity()) return;
    setFilters(filtersIn(form));
    download.run(() => saveFile(`desk/audit.csv?${new URLSearchParams(filtersIn(form))}`, "audit.csv"));
  }

  return html`
    <div class="audit" tabindex="-1">
      <div class="stack">
        <p class="muted">${say(access.staff ? "about.audit" : "about.ownAudit")} ${access.settle && say("about.settling")} ${access.undo && say("about.undoing")}</p>
        <form class="audit-filters" role="search" onSubmit=${submitted((form) => setFilters(filtersIn(form)))}
          onReset=${() => setFilters({})}>
          <${Filter} name="user_id" label=${say("user")} aria-keyshortcuts="/" />
          <${Filter} name="actor" label=${say("actor")} />
          <${Filter} name="tool" label=${say("tool")} />
          <${Filter} name="thread_id" label=${say("thread")} />
          <${Filter} name="since" label=${say("since")} type="date" max="9998-12-31" />
          <${Filter} name="until" label=${say("until")} type="date" max="9998-12-31" />
          <div class="field">
            <label for="filter-outcome">${say("outcome")}</label>
            <select id="filter-outcome" name="outcome">
              <option value="">${say("any")}</option>
              ${OUTCOMES.split(" ").map(
                (name) => html`<option value=${name}>${name === "pending" ? t("undecided") : t(`outcome.${name}`)}</option>`,
              )}
            </select>
          </div>
          <div class="buttons">
            <button class="button primary">${say("filter")}</button>
            <button type="reset" class="button">${say("clear")}</button>
            <button type="button" class="button download" aria-disabled=${Boolean(download.busy)} onClick=${onDownload}>
              <${Icon} name=${download.busy ? "loader-circle" : "arrow-down"} />${say("downloadCsv")}
            </button>
          </div>
        </form>
        <${Problem} error=${download.error} />
        <${Problem} error=${error} onRetry=${reload} />
        ${entries?.length === 0 && html`<p class="empty" role="status">${say("nothingFound")}</p>`}
        <ul class="rows">
          ${entries?.map((entry) => html`<${Entry} key=${entry.key} entry=${entry} me=${me} access=${access} onActed=${onActed} />`)}
        </ul>
        ${more && html`<button type="button" class="button quiet" onClick=${more}>${t("showMore")}</button>`}
      </div>
    </div>
  `;
}

function Filter({ name, label, ...rest }) {
  return html`
    <div class="field">
      <label for="filter-${name}">${label}</label>
      <input id="filter-${name}" name=${name} autocapitalize="off" ...${rest} />
    </div>
  `;
}

/** The days are the reader's own, and both are included. */
function filtersIn(form) {
  const filters = filledIn(form);
  if (filters.since) filters.since = new Date(`${filters.since}T00:00`).toISOString();
  if (filters.until) filters.until = new Date(`${filters.until}T24:00`).toISOString();
  return filters;
}

/** What this person may do about a call. */
function Controls({ entry, access, onActed }) {
  const action = useAction();
  const isOpen = ["waiting", "unknown"].includes(entry.outcome) || isFailedUndo(entry);
  const maySettle = isOpen && (access.settle || (access.undo && isFailedUndo(entry)));
  return html`
    ${maySettle && html`<${Settling} entry=${entry} access=${access} action=${action} onDone=${onActed} />`}
    ${access.undo && entry.can_undo && html`<${Undoing} entry=${entry} action=${action} onDone=${onActed} />`}
    <${Problem} error=${action.error} />
  `;
}

function Entry({ entry, me, access, onActed }) {
  const [isOpen, setOpen] = useState(false);
  const facts = [
    [say("user"), entry.user_id],
    [say("actor"), entry.decided_by],
    [t("settledBy"), entry.settled_by],
    [t("note"), entry.note],
    [t("referenceName"), entry.key],
    [t("withinCall"), entry.parent_key],
    [t("undoesCall"), entry.undo_of],
    threadFact(entry.thread_id, access),
  ];
  const people = [entry.user_id, entry.decided_by !== entry.user_id && entry.decided_by && say("by", { user: entry.decided_by })];
  return html`
    <li>
      <details onToggle=${({ currentTarget }) => setOpen(currentTarget.open)}>
        <summary class="entry">
          <code class="clipped">${visible(entry.tool)}</code>
          <${CallOutcome} outcome=${entryOutcome(entry)} />
          <span class="clipped people">${visible(people.filter(Boolean).join(" · "))}</span>
          <time class="hint" datetime=${entry.started_at}>${moment(entry.started_at)}</time>
          <span class="hint clipped arguments">${brief(entry.args)}</span>
        </summary>
        <div class="stack entry-body" tabindex="-1">
          <${Fields} values=${entry.args} />
          <${Facts} facts=${facts} />
          ${entry.history?.length > 0 && html`<${History} events=${entry.history} />`}
          ${isOpen && entry.user_id !== me.user_id && html`<${Controls} entry=${entry} access=${access} onActed=${onActed} />`}
        </div>
      </details>
    </li>
  `;
}
