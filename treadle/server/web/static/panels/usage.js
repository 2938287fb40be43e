// Tokens and cache hits, by day.

import { api } from "../api/client.js";
import { compact, number, utcDay } from "../base/format.js";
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

export function Usage({ revision }) {
  const { data: days, error, reload } = useFetched(() => api.get(`usage?days=${DAYS}`), [revision]);
  const sum = (read) => days.reduce((total, day) => total + read(day), 0);
  const hitRate = () => sum(SERIES.cached) / (sum((day) => day.input_tokens) || 1);
  return html`
    <p class="muted">${t("usageAbout", { days: DAYS })}</p>
    <${Problem} error=${error} onRetry=${reload} />
    ${days?.length === 0 && html`<p class="empty">${t("noUsage")}</p>`}
    ${
      days?.length > 0 &&
      html`
      <dl class="figures">
        <div><dt>${t("tokens")}</dt><dd>${compact(sum(totalOf))}</dd></div>
        <div><dt>${t("cacheHits")}</dt><dd>${number(hitRate(), { style: "percent" })}</dd></div>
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
    `
    }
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
