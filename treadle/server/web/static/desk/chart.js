// One figure over time. Its bars are for the eye and the pointer, and its table is for everyone else.

import { html, useState } from "../base/view.js";
import { Icon } from "../widgets/icon.js";
import { FIGURES } from "./figures.js";
import { say, spanOfTime } from "./words.js";

/** `edges` are the times around the `bars`. `linkTo(since, until)` is the address of the threads between two of them. */
export function Chart({ name, total, bars, edges, currency, linkTo }) {
  const figure = FIGURES[name];
  const spans = bars.map((part, at) => ({
    part,
    when: spanOfTime(edges[at], edges[at + 1]),
    href: linkTo(edges[at], edges[at + 1]),
    words: part && [figure.headline(part, currency), figure.detail?.(part)].filter(Boolean).join(" · "),
  }));
  return html`
    <section class="figure of-${name}" aria-labelledby="figure-${name}">
      <h2 id="figure-${name}">${say(`figure.${name}`)}</h2>
      ${
        total.count === 0
          ? html`<p class="empty">${say(`none.${name}`)}</p>`
          : html`
            <p class="figure-total">
              <a href=${linkTo(edges[0], edges.at(-1))} aria-describedby="figure-${name}">${figure.headline(total, currency)}</a>
              <span class="hint">${figure.detail?.(total) ?? say(`counts.${name}`)}</span>
            </p>
            <${Plot} figure=${figure} total=${total} spans=${spans} currency=${currency} />
            <${Table} name=${name} spans=${spans} />
          `
      }
    </section>
  `;
}

function Plot({ figure, total, spans, currency }) {
  const series = Object.entries(figure.series);
  const heightOf = (part) => series.reduce((sum, [, read]) => sum + read(part), 0);
  const tallest = Math.max(...spans.map(({ part }) => (part ? heightOf(part) : 0)));
  const keys = [...(series.length > 1 ? Object.keys(figure.series) : []), ...(figure.isPartlyUnknown?.(total) ? ["unpriced"] : [])];

  function bar({ part, when, href, words }) {
    if (!part) return html`<span />`;
    const layers = series.filter(([, read]) => read(part) > 0);
    return html`
      <a href=${href} tabindex="-1" title="${when}: ${words}">
        ${layers.map(([name, read]) => html`<i class=${name} style=${{ height: `${(100 * read(part)) / tallest}%` }} />`)}
        ${figure.isPartlyUnknown?.(part) && html`<i class="unpriced" />`}
      </a>
    `;
  }

  return html`
    <div class="plot" aria-hidden="true">
      <div class="plot-labels">
        <span>${tallest > 0 && figure.scale(tallest, currency)}</span>
        <span class="plot-keys">${keys.map((name) => html`<span><i class=${name} />${say(`series.${name}`)}</span>`)}</span>
      </div>
      <div class="plot-bars">${spans.map(bar)}</div>
      <div class="plot-labels"><span>${spans[0].when}</span><span>${spans.at(-1).when}</span></div>
    </div>
  `;
}

function Table({ name, spans }) {
  const [isOpen, setOpen] = useState(false);
  const rows = isOpen ? spans.filter(({ part }) => part).toReversed() : [];
  return html`
    <details onToggle=${({ currentTarget }) => setOpen(currentTarget.open)}>
      <summary class="hint"><${Icon} name="chevron-right" />${say("asTable")}</summary>
      <table aria-labelledby="figure-${name}">
        <tbody>
          ${rows.map(({ when, href, words }) => html`<tr><th scope="row"><a href=${href}>${when}</a></th><td>${words}</td></tr>`)}
        </tbody>
      </table>
    </details>
  `;
}
