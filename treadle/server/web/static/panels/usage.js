// Tokens and cache hits by day, their cost for those who may see it, and what is left of the daily budgets.

import { api } from "../api/client.js";
import { audience } from "../base/audience.js";
import { compact, cost, money, number, utcDay } from "../base/format.js";
import { t } from "../base/look.js";
import { useFetched } from "../base/requests.js";
import { html } from "../base/view.js";
import { rowCount, TableBlock } from "../widgets/blocks.js";
import { Problem } from "../widgets/problem.js";

const DAYS = 30;
const DAY_MS = 86_400_000;
const PLOT = { left: 40, top: 8, width: 300, height: 140 };

// From the bottom of a bar up. The input count includes the cached tokens.
const SERIES = {
  cached: (day) => day.cached_tokens,
  uncached: (day) => day.input_tokens - day.cached_tokens,
  output: (day) => day.output_tokens,
};
const NAMES = Object.keys(SERIES);
const totalOf = (day) => day.input_tokens + day.output_tokens;

export function Usage({ me, revision }) {
  const fetchBoth = () => Promise.all([api.get(`usage?days=${DAYS}`), api.get("usage/budgets")]);
  const { data: [days, budgets] = [], error, reload } = useFetched(fetchBoth, [revision]);
  const hasCosts = Boolean(days?.[0]?.cost);
  const namesAgents = me.agents.length > 1 && !audience.isCustomer;
  const onlyAgent = audience.isCustomer && (audience.bubble.agent ?? me.agents[0].name);
  const shownBudgets = budgets?.filter(({ agent }) => !onlyAgent || agent === onlyAgent);
  const sum = (read) => days.reduce((total, day) => total + read(day), 0);
  const hitRate = () => sum(SERIES.cached) / (sum((day) => day.input_tokens) || 1);
  return html`
    ${shownBudgets?.map((budget) => html`<${Budget} ...${budget} namesAgent=${namesAgents} />`)}
    <p class="muted">${t("usageAbout", { days: DAYS })}</p>
    <${Problem} error=${error} onRetry=${reload} />
    ${days?.length === 0 && html`<p class="empty">${t("noUsage")}</p>`}
    ${
      days?.length > 0 &&
      html`
      <dl class="figures">
        <div><dt>${t("tokens")}</dt><dd>${compact(sum(totalOf))}</dd></div>
        <div><dt>${t("cacheHits")}</dt><dd>${number(hitRate(), { style: "percent" })}</dd></div>
        ${hasCosts && html`<div class="wide"><dt>${t("cost")}</dt><dd>${cost(totalCost(days))}</dd></div>`}
      </dl>
      <${Chart} days=${days} />
      <ul class="legend">${NAMES.map((name) => html`<li><i class=${name} />${t(`series.${name}`)}</li>`)}</ul>
      <${TableBlock} caption=${rowCount(days.length)}>
        <thead>
          <tr>
            <th scope="col">${t("day")}</th>
            ${NAMES.map((name) => html`<th scope="col" class="align-right">${t(`series.${name}`)}</th>`)}
          </tr>
        </thead>
        <tbody>
          ${days.toReversed().map(
            (day) => html`
              <tr>
                <td>${utcDay(day.day)}</td>
                ${NAMES.map((name) => html`<td class="align-right">${number(SERIES[name](day))}</td>`)}
              </tr>
            `,
          )}
        </tbody>
      <//>
      ${hasCosts && html`<${Costs} days=${days} />`}
    `
    }
  `;
}

/** A table of its own, since the panel has no room for a fifth column. */
function Costs({ days }) {
  return html`
    <${TableBlock} caption=${rowCount(days.length)}>
      <thead>
        <tr><th scope="col">${t("day")}</th><th scope="col" class="align-right">${t("cost")}</th></tr>
      </thead>
      <tbody>
        ${days.toReversed().map((day) => html`<tr><td>${utcDay(day.day)}</td><td class="align-right">${cost(day.cost)}</td></tr>`)}
      </tbody>
    <//>
  `;
}

function totalCost(days) {
  const known = days.reduce((total, day) => total + day.cost.known, 0);
  const isComplete = days.every((day) => day.cost.amount !== null);
  return { amount: isComplete ? known : null, known, currency: days[0].cost.currency };
}

function Budget({ agent, kind, share_left: share, left, limit, currency, namesAgent }) {
  let words = number(share, { style: "percent" });
  if (kind === "tokens") words = t("budgetTokens", { left: number(left), limit: number(limit) });
  if (currency) words = t("budgetPart", { left: money(left, currency), limit: money(limit, currency) });
  return html`
    <label class="budget">
      <span>${t(namesAgent ? "budgetLeftWith" : "budgetLeft", { agent })}</span>
      <strong>${words}</strong>
      <progress value=${share} />
    </label>
  `;
}

function Chart({ days }) {
  const { left, top, width, height } = PLOT;
  const last = Math.max(Math.floor(Date.now() / DAY_MS) * DAY_MS, Date.parse(days.at(-1).day));
  const first = last - (DAYS - 1) * DAY_MS;
  const ceiling = roundUp(Math.max(...days.map(totalOf), 2));
  const y = (tokens) => top + height * (1 - tokens / ceiling);
  const slot = width / DAYS;

  function bar(day) {
    const x = left + (slot * (Date.parse(day.day) - first)) / DAY_MS;
    let below = 0;
    return html`
      <g>
        <title>${utcDay(day.day)}: ${number(totalOf(day))}</title>
        ${NAMES.map((name) => {
          const [from, to] = [y(below), y((below += SERIES[name](day)))];
          return html`<rect class=${name} x=${x + 1} width=${slot - 2} y=${to} height=${Math.max(0, from - to)} />`;
        })}
      </g>
    `;
  }

  return html`
    <svg class="chart" viewBox="0 0 ${left + width} ${top + height + 22}" role="img" aria-label=${t("chart")}>
      ${[0, ceiling / 2, ceiling].map(
        (tokens) => html`
          <line x1=${left} x2=${left + width} y1=${y(tokens)} y2=${y(tokens)} />
          <text x=${left - 6} y=${y(tokens) + 4} text-anchor="end">${compact(tokens)}</text>
        `,
      )}
      ${days.filter((day) => Date.parse(day.day) >= first).map(bar)}
      <text x=${left} y=${top + height + 17}>${utcDay(first)}</text>
      <text x=${left + width} y=${top + height + 17} text-anchor="end">${utcDay(last)}</text>
    </svg>
  `;
}

/** To a number that, like its half, reads well on an axis. */
function roundUp(value) {
  const scale = 10 ** Math.floor(Math.log10(value));
  return scale * [1, 2, 3, 4, 6, 8, 10].find((step) => step * scale >= value);
}
