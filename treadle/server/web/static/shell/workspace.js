// The signed-in page: threads, the chat, and the panel beside it. Where there is no room, the sides are drawers.

import { audience, inLanguage } from "../base/audience.js";
import { t } from "../base/look.js";
import { useField } from "../base/store.js";
import { html, useEffect, useLayoutEffect, useRef, useState } from "../base/view.js";
import { Chat } from "../chat/chat.js";
import { Uploads } from "../panels/documents.js";
import { Panel, tabNames } from "../panels/panel.js";
import { Icon, IconButton } from "../widgets/icon.js";
import { Drawer } from "./drawer.js";
import { useConversation } from "./navigation.js";
import { Sidebar } from "./sidebar.js";
import { useUnread } from "./unread.js";

export function Workspace({ me }) {
  const conversation = useConversation(me);
  const title = useField(conversation, "title") || t(conversation.state.phase === "new" ? "newChat" : "untitled");
  const revision = `${conversation.id}:${useField(conversation, "revision")}:${title}`;
  const unread = useUnread(conversation);
  const graph = useField(conversation, "graph");
  const [roomForThreads, roomForPanel] = [useMedia("(min-width: 52rem)"), useMedia("(min-width: 75rem)")];
  const [threadsOpen, setThreadsOpen] = useState(false);
  const [panelOpen, setPanelOpen] = useState(false);
  const [tab, setTab] = useState(tabNames()[0]);
  const [uploads] = useState(() => new Uploads());
  const [forms] = useState(() => new Map());
  const panelButton = useRef();
  const { isCustomer } = audience;

  useLayoutEffect(() => () => uploads.set({ closed: true }), []);
  useEffect(() => {
    document.title = `${title} · Treadle`;
    return () => (document.title = "Treadle");
  }, [title]);

  const closeThreads = () => setThreadsOpen(false);
  const closePanel = () => {
    setPanelOpen(false);
    panelButton.current?.focus();
  };
  const showTools = () => {
    setTab("tools");
    setPanelOpen(true);
  };
  const sidebar = html`
    <${Sidebar} me=${me} conversation=${conversation} revision=${`${revision}:${[...unread.values()]}`} unread=${unread}
      onClose=${roomForThreads ? null : closeThreads} />
  `;
  const panel = html`
    <${Panel} me=${me} conversation=${conversation} revision=${revision} uploads=${uploads} forms=${forms}
      tab=${tab} onTab=${setTab} onClose=${closePanel} onLeave=${() => roomForPanel || closePanel()} />
  `;

  return html`
    <div class="workspace">
      <button type="button" class="button skip" onClick=${() => document.getElementById("composer")?.focus()}>
        ${t("skip")}
      </button>
      ${roomForThreads ? sidebar : threadsOpen && drawer("start", t("chats"), closeThreads, sidebar)}
      <main>
        <header class="bar">
          ${
            !roomForThreads &&
            html`
            <span class="with-dot">
              <${IconButton} icon="menu" label=${t("chats")} onClick=${() => setThreadsOpen(true)} />
              ${unread.size > 0 && html`<span class="dot" role="img" aria-label=${t("someUnread")} />`}
            </span>
          `
          }
          <h1 class="clipped">${isCustomer ? inLanguage(audience.bubble.name) : title}</h1>
          ${!isCustomer && me.agents.length > 1 && graph && html`<p class="tag clipped agent-name">${graph}</p>`}
          ${
            isCustomer &&
            html`<a class="icon-button" href="#/" aria-label=${t("newChat")} title=${t("newChat")}><${Icon} name="plus" /></a>`
          }
          ${
            tab &&
            html`<${IconButton} ref=${panelButton} icon="panel-right" label=${t("panel")} aria-expanded=${panelOpen}
            onClick=${() => setPanelOpen(!panelOpen)} />`
          }
          ${isCustomer && html`<${IconButton} icon="x" label=${t("close")} onClick=${audience.close} />`}
        </header>
        <${Chat} key=${conversation.id} me=${me} conversation=${conversation} onTools=${showTools} />
      </main>
      ${panelOpen && (roomForPanel ? panel : drawer("end", t("panel"), closePanel, panel))}
    </div>
  `;
}

const drawer = (side, label, onClose, content) =>
  html`<${Drawer} side=${side} label=${label} onClose=${onClose}>${content}<//>`;

function useMedia(query) {
  const [matches, setMatches] = useState(matchMedia(query).matches);
  useLayoutEffect(() => {
    const media = matchMedia(query);
    media.onchange = () => setMatches(media.matches);
    return () => (media.onchange = null);
  }, [query]);
  return matches;
}
