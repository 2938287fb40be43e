// The signed-in page: the tabs that this person may use, each queue's count, and the open tab.

import { credentials } from "../api/client.js";
import { session } from "../api/session.js";
import { t } from "../base/look.js";
import { useStore } from "../base/store.js";
import { html, useEffect, useLayoutEffect, useReducer, useRef, useState } from "../base/view.js";
import { SignIn } from "../shell/sign-in.js";
import { Icon } from "../widgets/icon.js";
import { Problem } from "../widgets/problem.js";
import { Account } from "./account.js";
import { address, addressOf } from "./address.js";
import { Key } from "./keys.js";
import { Polled } from "./polled.js";
import { approvals } from "./tabs/approvals.js";
import { audit } from "./tabs/audit.js";
import { handoffs } from "./tabs/handoffs.js";
import { outcomes } from "./tabs/outcomes.js";
import { overview } from "./tabs/overview.js";
import { threads } from "./tabs/threads.js";
import { webhooks } from "./tabs/webhooks.js";
import { say } from "./words.js";

/**
 * A tab has a `name`, the flag of `/desk/access` that it `needs`, and a `View`.
 * One that names a `route` is a queue: the route is polled, and its length is shown on the tab.
 */
const TABS = [approvals, handoffs, outcomes, webhooks, threads, audit, overview];

const LONGEST_QUEUE = 200;

export function Desk({ me }) {
  const [polledAccess] = useState(() => new Polled("desk/access"));
  useLayoutEffect(() => polledAccess.follow(), []);
  const { data: access, error } = useStore(polledAccess);
  const place = useStore(address);
  const tabs = TABS.filter(({ needs }) => access?.[needs]);
  const queues = useQueues(tabs);
  // Once a tab has been shown it stays open, even if another comes to stand before it.
  const shown = useRef();
  const tab = tabs.find(({ name }) => name === place.tab) ?? tabs.find((each) => each === shown.current) ?? tabs[0];
  shown.current = tab;
  const [replacing, setReplacing] = useState(); // the token of someone with no access, while they give another

  const lengthOf = ({ name }) => queues[name]?.state.data?.length ?? 0;
  const waiting = tabs.reduce((sum, each) => sum + lengthOf(each), 0);
  const title = `${waiting ? `(${waiting}) ` : ""}${say("desk")} · Treadle`;
  useEffect(() => {
    document.title = title;
    return () => (document.title = "Treadle");
  }, [title]);

  if (!tab && replacing === credentials.tokens.read()) return html`<${SignIn} problem=${session.state.problem} />`;
  const isOffline = access && (error || tabs.some(({ name }) => queues[name]?.state.error?.mayPass));

  function content() {
    if (!access) return html`<div class="blank"><${Problem} error=${error} /></div>`;
    if (!tab) return html`<${NoAccess} me=${me} onOtherKey=${() => setReplacing(credentials.tokens.read())} />`;
    const id = place.tab === tab.name ? place.id : undefined;
    return html`<${tab.View} key=${tab.name} tab=${tab} id=${id} queue=${queues[tab.name]} me=${me} access=${access} />`;
  }

  return html`
    <div class="desk">
      <header class="desk-bar">
        <h1 class="brand"><img src="web/icon.svg" alt="" width="22" height="22" />${say("desk")}</h1>
        <nav class="desk-tabs" aria-label=${say("desk")} hidden=${!tab}>
          ${tabs.map(
            (each, at) => html`
              <${TabLink} key=${each.name} name=${each.name} shortcut=${at + 1} length=${lengthOf(each)} isOpen=${each === tab} />
            `,
          )}
        </nav>
        <${Account} me=${me} />
      </header>
      <main>
        ${content()}
        <p class="desk-offline" role="status">
          ${isOffline && html`<${Icon} name="loader-circle" />${t("reconnecting")}`}
        </p>
      </main>
    </div>
  `;
}

/** The queues by name. Each is followed whichever tab is open. */
function useQueues(tabs) {
  const [, redraw] = useReducer((count) => count + 1, 0);
  const [queues] = useState(() => {
    const polled = TABS.filter(({ route }) => route);
    return Object.fromEntries(polled.map(({ name, route }) => [name, new Polled(`${route}?limit=${LONGEST_QUEUE}`)]));
  });
  const names = tabs.map(({ name }) => name).filter((name) => name in queues);
  useLayoutEffect(() => {
    const stops = names.flatMap((name) => [queues[name].subscribe(redraw), queues[name].follow()]);
    return () => stops.forEach((stop) => stop());
  }, [names.join()]);
  return queues;
}

function TabLink({ name, shortcut, length, isOpen }) {
  return html`
    <a href=${addressOf(name)} aria-current=${isOpen ? "page" : undefined} aria-keyshortcuts=${shortcut}>
      <${Key} name=${shortcut} />${say(`tab.${name}`)}
      ${length > 0 && html` <span class="count">${length}${length >= LONGEST_QUEUE && "+"}</span>`}
    </a>
  `;
}

function NoAccess({ me, onOtherKey }) {
  return html`
    <div class="blank no-access">
      <${Icon} name="shield-check" />
      <h2>${say("noAccess")}</h2>
      <p class="muted">${say("noAccessWhy", { user: me.user_id })}</p>
      ${me.permissions.length > 0 && html`<p class="hint">${say("noRequestYet")}</p>`}
      <div class="buttons">
        <a class="button primary" href="./">${say("toChat")}</a>
        <button type="button" class="button" onClick=${onOtherKey}>${say("otherKey")}</button>
      </div>
    </div>
  `;
}
