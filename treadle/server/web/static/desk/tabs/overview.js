// How the agents are doing, and the threads behind each figure. The address holds every choice.

import { api } from "../../api/client.js";
import { number } from "../../base/format.js";
import { visible } from "../../base/json.js";
import { t } from "../../base/look.js";
import { useFetched, usePages } from "../../base/requests.js";
import { useStore } from "../../base/store.js";
import { html, useLayoutEffect, useRef } from "../../base/view.js";
import { Icon } from "../../widgets/icon.js";
import { Problem } from "../../widgets/problem.js";
import { address, addressOf, go } from "../address.js";
import { Chart } from "../chart.js";
import { FIGURES } from "../figures.js";
import { Key } from "../keys.js";
import { withoutBlanks } from "../query.js";
import { Split } from "../split.js";
import { Thread } from "../thread.js";
import { say, spanOfTime, timeSince } from "../words.js";

export const overview = { name: "overview", needs: "staff", View: Overview };

const PERIODS = ["1", "7", "30", "90"];
const CHARTS = Object.keys(FIGURES).filter((name) => name !== "tools");

function Overview({ tab, id, me }) {
  const { query } = useStore(address);
  const choice = withoutBlanks({ days: PERIODS.find((days) => days === query.days), agent: query.agent });
  if (!Object.hasOwn(FIGURES, query.figure ?? "")) return html`<${Charts} tab=${tab} choice=${choice} />`;
  return html`<${ThreadsBehind} key=${JSON.stringify(query)} tab=${tab} id=${id} me=${me} query=${query} choice=${choice} />`;
}

// It is read when asked and not polled, since it is the desk's heaviest query.
function Charts({ tab, choice }) {
  const { days = "7", agent = "" } = choice;
  const { timeZone: timezone } = Intl.DateTimeFormat().resolvedOptions();
  const url = `desk/overview?${new URLSearchParams(withoutBlanks({ days, agent, timezone }))}`;
  const { data: latest, error, reload } = useFetched(async () => ({ ...(await api.get(url)), url }), [url]);
  const data = latest?.url === url && latest; // Another choice's figures must not pass for this one's.
  const agents = [...new Set([...(latest?.agents ?? []), agent])].filter(Boolean);

  const page = useRef();
  useLayoutEffect(() => {
    if (document.activeElement === document.body) page.current.focus();
  }, []);

  const choose = ({ currentTarget: { name, value } }) => go(tab.name, undefined, withoutBlanks({ ...choice, [name]: value }));
  const linkTo = (more) => (since, until) => addressOf(tab.name, undefined, withoutBlanks({ ...choice, ...more, since, until }));
  return html`
    <div ref=${page} class="overview" tabindex="-1">
      <div class="stack">
        <div class="overview-choice">
          <div class="field">
            <label for="overview-days">${say("period")}</label>
            <select id="overview-days" name="days" value=${days} onChange=${choose}>
              ${PERIODS.map((n) => html`<option value=${n}>${n === "1" ? say("today") : say("lastDays", { n })}</option>`)}
            </select>
          </div>
          <div class="field" hidden=${agents.length < 2 && !agent}>
            <label for="overview-agent">${say("agent")}</label>
            <select id="overview-agent" name="agent" value=${agent} onChange=${choose}>
              <option value="">${say("any")}</option>
              ${agents.map((name) => html`<option value=${name}>${visible(name)}</option>`)}
            </select>
          </div>
          <button type="button" class="button" aria-keyshortcuts="R" onClick=${reload}>${say("refresh")}<${Key} name="R" /></button>
          <p class="hint">${say("overviewHint", { timezone })}</p>
        </div>
        <${Problem} error=${error} onRetry=${reload} />
        ${!data && !error && html`<p class="empty" role="status">${say("counting")}</p>`}
        ${
          data &&
          html`
            <div class="figure-grid">
              ${CHARTS.map(
                (name) => html`
                  <${Chart} key=${name} name=${name} ...${data.charts[name]} edges=${data.edges} currency=${data.currency}
                    linkTo=${linkTo({ figure: name })} />
                `,
              )}
            </div>
            <${FailingTools} tools=${data.tools} linkTo=${(tool) => linkTo({ figure: "tools", tool })(data.edges[0], data.edges.at(-1))} />
          `
        }
      </div>
    </div>
  `;
}

const toolName = (name) => (name ? html`<code>${visible(name)}</code>` : say("inventedTool"));

function FailingTools({ tools, linkTo }) {
  const share = (part) => number(part, { style: "percent", maximumSignificantDigits: 2 });
  const row = ({ name, calls, failures, results }) => html`
    <li>
      <a class="failing-tool" href=${linkTo(name)}>
        <span class="clipped">${toolName(name)}</span>
        <span class="track" aria-hidden="true"><i class="bad" style=${{ width: `${(100 * failures) / tools[0].failures}%` }} /></span>
        <span>${say("failuresOf", { n: number(failures), calls: number(calls), share: share(failures / calls) })}</span>
        <span class="hint">${Object.entries(results).map(([result, n]) => `${say(`result.${result}`)} ${number(n)}`).join(" · ")}</span>
      </a>
    </li>
  `;
  return html`
    <section class="figure" aria-labelledby="figure-tools">
      <h2 id="figure-tools">${say("figure.tools")}</h2>
      ${tools.length ? html`<ol>${tools.map(row)}</ol>` : html`<p class="empty">${say("none.tools")}</p>`}
    </section>
  `;
}

function ThreadsBehind({ tab, id, me, query, choice }) {
  const { figure: name, since, until, tool, agent } = query;
  const figure = FIGURES[name];
  const asked = withoutBlanks({ figure: name, since, until, tool, agent });
  const fetchPage = (page) => api.get(`desk/overview/threads?${new URLSearchParams({ ...asked, ...page })}`);
  const { data: found, error, reload, more } = usePages(fetchPage, []);

  const rows = (found ?? []).map((thread) => ({
    id: thread.thread_id,
    title: thread.title || t("untitled"),
    about: thread.user_id,
    at: thread.last_at,
    when: say("ago", { wait: timeSince(thread.last_at) }),
    tag: figure.ofThread(thread, thread.currency),
  }));
  const above = html`
    <div class="behind-head">
      <a class="button quiet" href=${addressOf(tab.name, undefined, choice)} aria-keyshortcuts="B">
        <${Icon} name="chevron-left" />${say("toCharts")}<${Key} name="B" />
      </a>
      <h2>${name === "tools" ? html`${say("failuresOfTool")} ${toolName(tool)}` : say(`figure.${name}`)}</h2>
      <p class="hint">${found && [spanOfTime(since, until), agent && visible(agent)].filter(Boolean).join(" · ")}</p>
    </div>
  `;
  const below = html`
    <${Problem} error=${error} onRetry=${reload} />
    ${found?.length === 0 && html`<p class="empty">${say("noThreadsBehind")}</p>`}
    ${more && html`<button type="button" class="button quiet" onClick=${more}>${t("showMore")}</button>`}
  `;
  return html`
    <${Split} tab=${tab} id=${id} rows=${rows} above=${above} below=${below} takesFocus>
      <${Thread} key=${id} id=${id} me=${me} opensTimeline=${figure.opensTimeline} onDone=${reload} />
    <//>
  `;
}
