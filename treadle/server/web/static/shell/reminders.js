// The user's reminders and scheduled messages that have yet to come due, the soonest first.

import { api, path } from "../api/client.js";
import { moment } from "../base/format.js";
import { t } from "../base/look.js";
import { useAction, useFetched } from "../base/requests.js";
import { html, singleClick, useRef } from "../base/view.js";
import { Icon, IconButton } from "../widgets/icon.js";
import { Problem } from "../widgets/problem.js";
import { addressOf } from "./navigation.js";

/** With none, it shows nothing. */
export function Reminders({ revision, onOpen }) {
  const { data: reminders = [], reload } = useFetched(() => api.get("reminders"), [revision]);
  const { run, error } = useAction();
  const heading = useRef();
  if (!reminders.length) return null;

  async function cancel({ id }) {
    await api.delete(path`reminders/${id}`).catch((refusal) => refusal.status === 404 || Promise.reject(refusal));
    heading.current?.focus(); // the button goes with its row
    await reload();
  }

  const row = (reminder) => html`
    <li class="reminder" key=${reminder.id}>
      <a href=${reminder.thread_id ? addressOf(reminder.thread_id) : undefined} title=${reminder.text} onClick=${onOpen}>
        <span class="clipped" dir="auto">${reminder.text}</span>
        <time class="hint" datetime=${reminder.due_at}>
          ${reminder.repeat ? t("repeatsNext", { when: moment(reminder.due_at) }) : moment(reminder.due_at)}
        </time>
      </a>
      <${IconButton} icon="x" label=${t("cancelReminder", { text: reminder.text.slice(0, 80) })}
        onClick=${singleClick(() => run(() => cancel(reminder)))} />
    </li>
  `;
  return html`
    <details class="reminders" open>
      <summary ref=${heading} class="eyebrow"><${Icon} name="chevron-right" />${t("reminders", { n: reminders.length })}</summary>
      <${Problem} error=${error} />
      <ul>${reminders.map(row)}</ul>
    </details>
  `;
}
