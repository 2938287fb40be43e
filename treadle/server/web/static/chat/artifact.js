// What a tool made for the application: cited passages, a table, or else JSON.

import { number } from "../base/format.js";
import { inWords, isRecord, isScalar } from "../base/json.js";
import { t } from "../base/look.js";
import { localPlace } from "../base/places.js";
import { html } from "../base/view.js";
import { rowCount, TableBlock } from "../widgets/blocks.js";
import { Icon } from "../widgets/icon.js";
import { Link } from "../widgets/markdown.js";

const MOST_ROWS = 200;
const MOST_COLUMNS = 30;

const areRecords = (value) => Array.isArray(value) && value.length > 0 && value.every(isRecord);
const isPassage = ({ text, source, url }) => typeof text === "string" && typeof (source ?? url) === "string";

/** Null if the artifact has neither shape. */
export function artifactView(artifact) {
  if (areRecords(artifact)) {
    return artifact.every(isPassage) ? html`<${Passages} passages=${artifact} />` : html`<${Table} rows=${artifact} />`;
  }
  if (!isRecord(artifact)) return null;
  // A page of results: one list, and some plain facts about it.
  const [list, ...others] = Object.keys(artifact).filter((key) => !isScalar(artifact[key]));
  if (others.length || !areRecords(artifact[list])) return null;
  const { [list]: rows, ...facts } = artifact;
  return html`<${Table} rows=${rows} facts=${facts} />`;
}

function Table({ rows, facts }) {
  const shown = rows.slice(0, MOST_ROWS);
  const filled = (column) => shown.some((row) => inWords(row[column]));
  const allColumns = [...new Set(shown.flatMap(Object.keys))].filter(filled);
  const columns = allColumns.slice(0, MOST_COLUMNS);
  const numeric = new Set(columns.filter((column) => shown.every((row) => /^-?[\d.]*$/.test(inWords(row[column])))));
  const align = (column) => (numeric.has(column) ? "align-right" : undefined);
  const cell = (row, column) => html`<td class=${align(column)}><span>${inWords(row[column])}</span></td>`;
  const cut = shown.length < rows.length && t("firstRows", { shown: shown.length, all: number(rows.length) });
  const narrowed = columns.length < allColumns.length && t("firstColumns", { shown: columns.length, all: allColumns.length });
  return html`
    <${TableBlock} caption=${[cut, narrowed, inWords(facts)].filter(Boolean).join(" · ") || rowCount(rows.length)}>
      <thead><tr>${columns.map((column) => html`<th scope="col" class=${align(column)}>${column}</th>`)}</tr></thead>
      <tbody>
        ${shown.map((row) => html`<tr>${columns.map((column) => cell(row, column))}</tr>`)}
      </tbody>
    <//>
  `;
}

/** Numbered as the model saw them, so that its [1] is this [1]. */
function Passages({ passages }) {
  return html`
    <ol class="passages" aria-label=${t("sources")}>
      ${passages.slice(0, MOST_ROWS).map(
        ({ source, url, title, heading, page, text }, at) => html`
          <li>
            <details>
              <summary>
                <span class="citation">${at + 1}</span>
                <span class="clipped">
                  <strong>${
                    inWords(title) ||
                    String(url ?? source)
                      .split("/")
                      .filter(Boolean)
                      .at(-1)
                  }</strong>
                  ${" "}<span class="muted">${localPlace(inWords(heading))}</span>
                </span>
                ${Boolean(page) && html`<span class="page muted">${t("page", { n: inWords(page) })}</span>`}
                <${Icon} name="chevron-right" />
              </summary>
              <blockquote>${text}</blockquote>
              ${typeof url === "string" && html`<p class="clipped"><${Link} href=${url}>${url}<//></p>`}
            </details>
          </li>
        `,
      )}
    </ol>
  `;
}
