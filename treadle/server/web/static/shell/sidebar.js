// The user's threads, to search, open, rename and delete.

import { api, path } from "../api/client.js";
import { canSignOut, signOut } from "../api/session.js";
import { audience } from "../base/audience.js";
import { t } from "../base/look.js";
import { useFetched, usePages } from "../base/requests.js";
import { html, useEffect, useRef, useState } from "../base/view.js";
import { DeleteButton } from "../widgets/dialogs.js";
import { Icon, IconButton } from "../widgets/icon.js";
import { InlineEditor, useEditing } from "../widgets/inline-editor.js";
import { Problem } from "../widgets/problem.js";
import { LookButtons } from "./look-buttons.js";
import { addressOf } from "./navigation.js";
import { Reminders } from "./reminders.js";

const SELECT = ["thread_id", "title", "status", "updated_at"];

export function Sidebar({ me, conversation, revision, unread, onClose }) {
  const [typed, setTyped] = useState("");
  const title = useSettled(typed.trim(), 150);
  // Titles are searched at once. Messages take longer, so they wait for a longer pause in the typing.
  const inMessages = useSettled(title, 450) === title && Boolean(title);
  const query = { title, ...(inMessages && { in_messages: true }), sort_by: "updated_at", select: SELECT };
  const newChat = useRef();
  const {
    data: threads,
    error,
    reload,
    more,
  } = usePages(
    (page) => api.post("threads/search", { ...query, ...page }),
    [title, inMessages, revision],
  );

  async function rename({ thread_id: id }, newTitle) {
    await api.patch(path`threads/${id}`, { title: newTitle }, { Prefer: "return=minimal" });
    if (id === conversation.id) conversation.set({ title: newTitle });
    await reload();
  }

  async function remove({ thread_id: id }) {
    await api.delete(path`threads/${id}`);
    if (id === conversation.id) location.replace("#/");
    await reload();
    setTimeout(() => document.activeElement === document.body && newChat.current?.focus());
  }

  const row = (thread) => html`
    <${Row} key=${thread.thread_id} thread=${thread} current=${thread.thread_id === conversation.id} onOpen=${onClose}
      isUnread=${unread.has(thread.thread_id)} onRename=${(newTitle) => rename(thread, newTitle)} onDelete=${() => remove(thread)} />
  `;
  return html`
    <nav class="sidebar" aria-label=${t("chats")}>
      <div class="bar">
        <span class="brand">
          ${audience.isCustomer ? t("chats") : html`<img src="web/icon.svg" alt="" width="24" height="24" />Treadle`}
        </span>
        ${onClose && html`<${IconButton} icon="x" label=${t("close")} onClick=${onClose} />`}
      </div>
      <div class="sidebar-top">
        <a ref=${newChat} class="button" href="#/" onClick=${onClose}><${Icon} name="plus" />${t("newChat")}</a>
        ${!audience.isCustomer && html`<${DeskLink} />`}
        <label class="search">
          <${Icon} name="search" />
          <input type="search" aria-label=${t("searchChats")} placeholder=${t("searchChats")} maxlength="200"
            value=${typed} onInput=${(event) => setTyped(event.target.value)} />
        </label>
      </div>
      <div class="threads">
        <${Reminders} revision=${revision} onOpen=${onClose} />
        <${Problem} error=${error} onRetry=${reload} />
        ${threads?.length === 0 && html`<p class="empty">${t(title ? "noMatches" : "noChats")}</p>`}
        ${[...Map.groupBy(threads ?? [], ageOf)].map(
          ([age, group]) => html`<div key=${age}><p class="eyebrow">${t(age)}</p><ul>${group.map(row)}</ul></div>`,
        )}
        ${more && html`<button type="button" class="button quiet" onClick=${more}>${t("showMore")}</button>`}
      </div>
      <div class="bar account" hidden=${audience.isCustomer}>
        <span class="clipped" title=${me.user_id}>${me.user_id}</span>
        <${LookButtons} />
        ${canSignOut() && html`<${IconButton} icon="log-out" label=${t("signOut")} onClick=${signOut} />`}
      </div>
    </nav>
  `;
}

function DeskLink() {
  const { data: access } = useFetched(() => api.get("desk/access"), []);
  if (!Object.values(access ?? {}).includes(true)) return null;
  return html`<a class="button" href="desk"><${Icon} name="shield-check" />${t("openDesk")}</a>`;
}

function Row({ thread, current, isUnread, onOpen, onRename, onDelete }) {
  const { editing, opener, open, close } = useEditing();
  const name = thread.title || t("untitled");
  if (editing) {
    return html`
      <li>
        <${InlineEditor} label=${t("title")} initial=${thread.title} maxLength="200"
          onSave=${onRename} onClose=${close} />
      </li>
    `;
  }
  return html`
    <li class="thread">
      <a href=${addressOf(thread.thread_id)} aria-current=${current ? "page" : undefined} onClick=${onOpen}>
        ${
          thread.status === "interrupted" &&
          html`<span class="dot" role="img" aria-label=${t("outcome.pending")} title=${t("outcome.pending")} />`
        }
        <span class="clipped">${name}</span>
        ${isUnread && !current && html`<span class="unread-mark">${t("unread")}</span>`}
      </a>
      <span class="thread-actions">
        <${IconButton} ref=${opener} icon="pencil" label=${t("renameNamed", { name })} onClick=${open} />
        <${DeleteButton} name=${name} consequence=${t("deleteChatMeans")} onDelete=${onDelete} />
      </span>
    </li>
  `;
}

function ageOf({ updated_at: updated }) {
  const daysBeforeToday = (new Date().setHours(0, 0, 0, 0) - new Date(updated)) / 86_400_000;
  return daysBeforeToday <= 0 ? "today" : daysBeforeToday <= 7 ? "lastWeek" : "earlier";
}

/** The value, once it has stopped changing. */
function useSettled(value, milliseconds) {
  const [settled, setSettled] = useState(value);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(value), milliseconds);
    return () => clearTimeout(timer);
  }, [value]);
  return settled;
}
