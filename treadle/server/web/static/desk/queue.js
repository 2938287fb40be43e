// A live queue. A poll never changes which item is open, nor what that item says.

import { html, useEffect, useLayoutEffect, useRef, useState } from "../base/view.js";
import { Icon } from "../widgets/icon.js";
import { Problem } from "../widgets/problem.js";
import { address, go } from "./address.js";
import { Split } from "./split.js";
import { say, timeSince } from "./words.js";

const NOTICE_MS = 5000;

/**
 * The `View` of a tab that has a `route`. The tab also gives `rowOf(item)`, and the component `Item`, which gets:
 * the `item` as it was when it was opened; its `latest` state, unless it has left the queue; `onReopen`, which shows
 * that state; and `onDone(words)`, which opens the next.
 */
export function Queue({ tab, id, queue, ...shared }) {
  const { data: items, error } = queue.state;
  const list = useRef();
  const idOf = (item) => tab.rowOf(item).id;
  const entries = useSteady(items ?? [], idOf, id, list);
  const [notice, setNotice] = useNotice();
  const [reopenings, setReopenings] = useState(0);
  const open = entries.current.find((entry) => entry.id === id);
  const isShown = useRef(true);
  useLayoutEffect(() => () => (isShown.current = false), []);

  function onDone(words) {
    const left = queue.state.data?.filter((item) => idOf(item) !== id) ?? [];
    queue.set({ data: left });
    queue.refresh();
    setNotice(words);
    if (!isShown.current || address.state.id !== id) return; // They have gone on to read something else.
    const after = entries.current.slice(entries.current.findIndex((entry) => entry.id === id) + 1);
    go(tab.name, after.find(({ isGone }) => !isGone)?.id ?? left.map(idOf)[0]);
  }

  const rows = entries.current.map(({ item, isGone }) => {
    const row = tab.rowOf(item, shared.me);
    return { ...row, isGone, when: row.at && timeSince(row.at) };
  });
  const below = html`
    ${!error?.mayPass && html`<${Problem} error=${error} />`}
    ${items && !rows.length && html`<p class="empty"><${Icon} name="circle-check" />${say("queueEmpty")}</p>`}
  `;
  const above = html`<p class="split-head eyebrow"><span>${say("oldestFirst")}</span><span>${say("waited")}</span></p>`;
  return html`
    <${Split} tab=${tab} id=${id} rows=${rows} list=${list} above=${above} below=${below} notice=${notice}>
      ${
        open
          ? html`<${Opened} key="${id}:${reopenings}" Item=${tab.Item} entry=${open} onDone=${onDone}
              onReopen=${() => setReopenings(reopenings + 1)} ...${shared} />`
          : items && html`<div class="blank"><h2>${say("notWaiting")}</h2><p class="muted">${say("notWaitingWhy")}</p></div>`
      }
    <//>
  `;
}

function Opened({ Item, entry, ...rest }) {
  const [item] = useState(entry.item);
  return html`<${Item} item=${item} latest=${entry.isGone ? undefined : entry.item} ...${rest} />`;
}

/**
 * The items as they are shown. While the pointer or the focus is in the list, every row keeps its place: one that has
 * left is marked as gone, and new ones come last. The open item's row stays in any case.
 */
function useSteady(items, idOf, openId, list) {
  const entries = useRef([]);
  const fresh = new Map(items.map((item) => [idOf(item), { id: idOf(item), item, isGone: false }]));
  const known = entries.current.map((entry) => fresh.get(entry.id) ?? { ...entry, isGone: true });
  const inUse = matchMedia("(hover: hover)").matches ? ":hover, :focus-within" : ":focus-within";

  if (list.current?.firstElementChild.matches(inUse)) {
    entries.current = [...new Set([...known, ...fresh.values()])];
  } else {
    const at = known.findIndex(({ id, isGone }) => isGone && id === openId);
    entries.current = at < 0 ? [...fresh.values()] : [...fresh.values()].toSpliced(at, 0, known[at]);
  }
  return entries;
}

function useNotice() {
  const [notice, setNotice] = useState(null);
  useEffect(() => {
    const timer = notice && setTimeout(() => setNotice(null), NOTICE_MS);
    return () => clearTimeout(timer);
  }, [notice]);
  return [notice?.words, (words) => setNotice({ words })];
}
