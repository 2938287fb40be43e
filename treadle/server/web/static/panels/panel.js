// What stands beside the chat, a tab for each kind of thing.

import { audience } from "../base/audience.js";
import { t } from "../base/look.js";
import { html, useLayoutEffect, useRef } from "../base/view.js";
import { IconButton } from "../widgets/icon.js";
import { Audit } from "./audit.js";
import { Documents } from "./documents.js";
import { Memory } from "./memory.js";
import { Tools } from "./tools.js";
import { Usage } from "./usage.js";

const TABS = { tools: Tools, memory: Memory, documents: Documents, usage: Usage, audit: Audit };

export const tabNames = () => (audience.isCustomer ? audience.bubble.panels : Object.keys(TABS));

/** `revision` changes when a run may have changed what a tab shows. `onLeave` uncovers the chat, if it is covered. */
export function Panel({ tab, onTab, onClose, ...shared }) {
  const names = tabNames();
  const list = useRef();
  useLayoutEffect(() => list.current.querySelector("[aria-selected=true]").focus(), [tab]);

  function onKeyDown(event) {
    const at = names.indexOf(tab);
    const next = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: -1 }[event.key];
    if (next === undefined) return;
    event.preventDefault();
    onTab(names.at(next % names.length));
  }

  return html`
    <aside class="panel" aria-label=${t("panel")}>
      <div class="bar">
        <div ref=${list} class="tabs" role="tablist" onKeyDown=${onKeyDown}>
          ${names.map(
            (name) => html`
              <button type="button" role="tab" id="tab-${name}" aria-controls="tab-body" aria-selected=${name === tab}
                tabindex=${name === tab ? 0 : -1} onClick=${() => onTab(name)}>${t(name)}</button>
            `,
          )}
        </div>
        <${IconButton} icon="x" label=${t("close")} onClick=${onClose} />
      </div>
      <div key=${tab} id="tab-body" class="panel-body" role="tabpanel" aria-labelledby="tab-${tab}" tabindex="0">
        <${TABS[tab]} ...${shared} />
      </div>
    </aside>
  `;
}
