// A search of every user's threads.

import { api } from "../../api/client.js";
import { t } from "../../base/look.js";
import { usePages } from "../../base/requests.js";
import { html, submitted, useState } from "../../base/view.js";
import { Icon } from "../../widgets/icon.js";
import { Problem } from "../../widgets/problem.js";
import { Key } from "../keys.js";
import { filledIn } from "../query.js";
import { Split } from "../split.js";
import { Thread } from "../thread.js";
import { say, timeSince } from "../words.js";

export const threads = { name: "threads", needs: "staff", View: Threads };

function Threads({ tab, id, me }) {
  const [query, setQuery] = useState({});
  const fetchPage = (page) => api.get(`staff/threads?${new URLSearchParams({ ...query, ...page })}`);
  const { data: found, error, reload, more } = usePages(fetchPage, [query]);

  const rows = (found ?? []).map(({ thread_id, user_id, title, updated_at, handoff }) => ({
    id: thread_id,
    title: title || t("untitled"),
    about: user_id,
    at: updated_at,
    when: say("ago", { wait: timeSince(updated_at) }),
    tag: handoff !== "none" && say(`handoff.${handoff}`),
  }));
  // It searches on Enter and not while one types, since each search is in the audit.
  const above = html`
    <form class="thread-search" role="search" onSubmit=${submitted((form) => setQuery(filledIn(form)))}>
      <div class="keyed">
        <input name="q" type="search" maxlength="200" aria-label=${say("searchWords")} placeholder=${say("searchWords")}
          aria-keyshortcuts="/" />
        <${Key} name="/" />
      </div>
      <input name="user_id" autocapitalize="off" aria-label=${say("user")} placeholder=${say("user")} />
      <button class="button"><${Icon} name="search" />${say("search")}</button>
    </form>
  `;
  const below = html`
    <${Problem} error=${error} onRetry=${reload} />
    ${found?.length === 0 && html`<p class="empty">${say("nothingFound")}</p>`}
    ${more && html`<button type="button" class="button quiet" onClick=${more}>${t("showMore")}</button>`}
  `;
  return html`
    <${Split} tab=${tab} id=${id} rows=${rows} above=${above} below=${below}>
      <${Thread} key=${id} id=${id} me=${me} onTaken=${reload} onDone=${reload} />
    <//>
  `;
}
