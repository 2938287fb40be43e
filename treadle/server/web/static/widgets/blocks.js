// Code and tables, which scroll by themselves and can be copied.

import { t } from "../base/look.js";
import { html, useEffect, useRef, useState } from "../base/view.js";
import { CopyButton } from "./copy.js";

export function CodeBlock({ caption, code }) {
  return html`
    <div class="block">
      <div class="block-bar"><span>${caption}</span><${CopyButton} label=${t("copyCode")} text=${() => code} /></div>
      <pre tabindex="0"><code>${code}</code></pre>
    </div>
  `;
}

export const rowCount = (n) => t(n === 1 ? "oneRow" : "rows", { n });

export function TableBlock({ caption, children }) {
  const table = useRef();
  const isTooWide = useOverflow(table);
  return html`
    <div class="block">
      <div class="block-scroll" tabindex="0"><table ref=${table}>${children}</table></div>
      <div class="block-bar">
        <span>${caption}${isTooWide && html` · <strong>${t("scrollForMore")}</strong>`}</span>
        <${CopyButton} label=${t("copyTable")} text=${() => tabSeparated(table.current)} />
      </div>
    </div>
  `;
}

/** Whether an element is wider than its parent. A phone shows no scroll bar that would say so. */
function useOverflow(ref) {
  const [overflows, setOverflows] = useState(false);
  useEffect(() => {
    const { parentElement: parent } = ref.current;
    const observer = new ResizeObserver(() => setOverflows(parent.scrollWidth > parent.clientWidth + 1));
    observer.observe(ref.current);
    observer.observe(parent);
    return () => observer.disconnect();
  }, []);
  return overflows;
}

function tabSeparated({ rows }) {
  // A spreadsheet would run a cell that begins like a formula.
  const inert = (text) => (/^([=@]|[+-].*[(!|])/.test(text) ? `'${text}` : text);
  const cell = ({ textContent }) => inert(textContent.replace(/\s+/g, " ").trim());
  return [...rows].map(({ cells }) => [...cells].map(cell).join("\t")).join("\n");
}
