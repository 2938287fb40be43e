// TeX in a reply. One dollar sign never begins it, since replies here are full of prices.

import { html, useEffect, useRef, useState } from "../base/view.js";

const LONGEST = 4000;
const DISPLAYED = String.raw`\$\$((?:(?!\$\$)[^])+)\$\$|\\\[((?:(?!\\\])[^])+)\\\]`;
const WHOLE_LINES = new RegExp(`^(?:${DISPLAYED})$`);
const IN_A_LINE = new RegExp(String.raw`^(?:${DISPLAYED}|\\\(([^]+?)\\\))`);

/** A markdown-it plugin. It leaves a formula's text in a `code` element of the class "formula". */
export function formulas(parser) {
  parser.block.ruler.before("fence", "formula", readBlock, { alt: ["paragraph", "blockquote", "list"] });
  parser.inline.ruler.before("escape", "formula", readInline);
  parser.renderer.rules.formula = (tokens, at) =>
    `<code class="formula ${tokens[at].info}">${parser.utils.escapeHtml(tokens[at].content)}</code>`;
}

/** Such a formula is read before its lines are, since one of them may look like a list item or a heading's rule. */
function readBlock(state, first, end, isProbe) {
  if (!/^(\$\$|\\\[)/.test(state.getLines(first, first + 1, 0).trimStart())) return false;
  for (let last = first; last < end && !state.isEmpty(last); last++) {
    const text = state.getLines(first, last + 1, state.blkIndent).trim();
    if (text.length > LONGEST) break;
    const found = text.match(WHOLE_LINES);
    if (!found) continue;
    if (isProbe) return true;
    Object.assign(state.push("formula", "", 0), { content: found[1] ?? found[2], info: "displayed" });
    state.line = last + 1;
    return true;
  }
  return false;
}

function readInline(state, isProbe) {
  const found = state.src.slice(state.pos, Math.min(state.posMax, state.pos + LONGEST)).match(IN_A_LINE);
  if (!found) return false;
  const [whole, inDollars, inBrackets, inParentheses] = found;
  const displayed = inDollars ?? inBrackets;
  if (displayed && !/[\\^_=+]/.test(displayed)) return false; // \[1\] is a citation, and "$$ or $$$" a price range
  if (!isProbe) Object.assign(state.push("formula", "", 0), { content: displayed ?? inParentheses, info: "" });
  state.pos += whole.length;
  return true;
}

/** The TeX shows as it was written until the typesetter has loaded, and for good if that cannot read it. */
export function Formula({ tex, isDisplayed }) {
  const place = useRef();
  const [isTypeset, setTypeset] = useState(false);
  useEffect(() => {
    let isCurrent = true;
    import("../vendor/temml/temml.js")
      .then(({ default: temml }) => {
        if (!isCurrent) return;
        temml.render(tex, place.current, { displayMode: isDisplayed, throwOnError: true, maxSize: [20, 200] });
        // With these, \label and \ref could take the id of a part of the page, or lead to another chat.
        for (const node of place.current.querySelectorAll("[id], [href]")) {
          node.removeAttribute("id");
          node.removeAttribute("href");
        }
        setTypeset(true);
      })
      .catch(() => setTypeset(false));
    return () => (isCurrent = false);
  }, [tex, isDisplayed]);
  return html`
    <span class="formula ${isDisplayed ? "displayed" : ""}"><span ref=${place} />${!isTypeset && html`<code>${tex}</code>`}</span>
  `;
}
