// A list beside its open item. A phone shows one or the other.

import { moment } from "../base/format.js";
import { visible } from "../base/json.js";
import { html, useLayoutEffect, useRef } from "../base/view.js";
import { Icon } from "../widgets/icon.js";
import { address, addressOf, go } from "./address.js";
import { Key, KeySwitch } from "./keys.js";
import { say } from "./words.js";

/**
 * Each of `rows` has an `id`, a `title`, a line `about` it, a time (`at`, in `when`'s words), and perhaps a `tag`.
 * `above` and `below` stand around them. The children are the open item. A list that a link has led to `takesFocus`.
 */
export function Split({ tab, id, rows, above, below, list, notice, takesFocus = false, children }) {
  const item = useRef();
  const isFirst = useRef(true);

  // The item takes the focus, and none of its buttons does, so a second Enter presses nothing.
  useLayoutEffect(() => {
    item.current.parentElement.querySelector(".desk-row[aria-current]")?.scrollIntoView({ block: "nearest" });
    if (id) item.current.focus();
    else if (takesFocus || !isFirst.current) item.current.parentElement.firstElementChild.focus();
    isFirst.current = false;
  }, [id]);

  function step(by) {
    const at = rows.findIndex((row) => row.id === id);
    const ahead = by > 0 ? rows.slice(at + 1) : rows.slice(0, Math.max(at, 0)).reverse();
    const next = ahead.find(({ isGone }) => !isGone);
    if (next) go(tab.name, next.id);
  }

  return html`
    <div class="split ${id ? "is-open" : ""}">
      <section class="split-list" tabindex="-1" aria-label=${say(`tab.${tab.name}`)}>
        ${above}
        <div ref=${list} class="split-rows">
          <ul>${rows.map((row) => html`<${Row} key=${row.id} tab=${tab} row=${row} isOpen=${row.id === id} />`)}</ul>
          ${below}
        </div>
        <div class="split-keys">
          <button type="button" aria-keyshortcuts="J" onClick=${() => step(1)}><${Key} name="J" />${say("next")}</button>
          <button type="button" aria-keyshortcuts="K" onClick=${() => step(-1)}><${Key} name="K" />${say("previous")}</button>
          <${KeySwitch} />
        </div>
      </section>
      <section ref=${item} class="split-item" tabindex="-1" aria-label=${say("openItem")}>
        ${
          id &&
          html`<button type="button" class="button quiet back" onClick=${() => go(tab.name)}>
            <${Icon} name="chevron-left" />${say(`tab.${tab.name}`)}
          </button>`
        }
        ${id ? children : html`<${NothingOpen} tab=${tab} hasRows=${rows.some(({ isGone }) => !isGone)} />`}
      </section>
      <p class="split-notice" role="status">${notice && html`<${Icon} name="circle-check" /><span class="clipped">${notice}</span>`}</p>
    </div>
  `;
}

function Row({ tab, row, isOpen }) {
  function onClick(event) {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(tab.name, row.id);
  }
  return html`
    <li>
      <a class="desk-row ${row.isGone ? "is-gone" : ""}" href=${addressOf(tab.name, row.id, address.state.query)}
        aria-current=${isOpen ? "true" : undefined} onClick=${onClick}>
        <strong class="clipped">${visible(row.title)}</strong>
        <time class="hint" datetime=${row.at} title=${row.at && moment(row.at)}>${row.isGone ? say("gone") : row.when}</time>
        <span class="hint clipped">${visible(row.about)}</span>
        ${row.tag && html`<span class="tag clipped">${row.tag}</span>`}
      </a>
    </li>
  `;
}

function NothingOpen({ tab, hasRows }) {
  return html`
    <div class="blank">
      <h2>${say(`tab.${tab.name}`)}</h2>
      <p class="muted">${say(`about.${tab.name}`)}</p>
      <p class="hint key-hint ${hasRows ? "" : "absent"}"><kbd>J</kbd> ${say("opensFirst")}</p>
    </div>
  `;
}
