// The user's documents, which the agent can search.

import { api, newId, path } from "../api/client.js";
import { refusalOf, upload } from "../api/upload.js";
import { number, size } from "../base/format.js";
import { t } from "../base/look.js";
import { localPlace } from "../base/places.js";
import { useFetched } from "../base/requests.js";
import { Store, useStore } from "../base/store.js";
import { html, singleClick, useEffect, useRef, useState } from "../base/view.js";
import { DeleteButton } from "../widgets/dialogs.js";
import { Icon, IconButton } from "../widgets/icon.js";
import { Problem } from "../widgets/problem.js";

const PROGRESS_MS = 2000;

/** Sends files one by one. It outlives the tab, so that closing the panel loses neither progress nor errors. */
export class Uploads extends Store {
  #last = Promise.resolve();

  constructor() {
    super({ files: [], finished: 0, closed: false });
  }

  add(file, limits) {
    const entry = { id: newId(), file, sent: 0, error: refusalOf(file, limits), asks: false };
    this.set({ files: [...this.state.files, entry] });
    if (!entry.error) this.#enqueue(entry, { replaces: false });
  }

  /** Sends a file that was held back because a document has its name. */
  replace(entry) {
    this.#note(entry.id, { asks: false });
    this.#enqueue(entry, { replaces: true });
  }

  #enqueue(entry, options) {
    this.#last = this.#last.then(() => this.#send(entry, options).catch((error) => this.#note(entry.id, { error })));
  }

  async #send({ id, file }, { replaces }) {
    if (this.state.closed) return;
    const isTaken = !replaces && (await api.get("documents")).some(({ source }) => source === file.name);
    if (isTaken) return this.#note(id, { asks: true });
    if (this.state.closed) return; // the next user's credentials must not carry this one's file
    try {
      await upload("PUT", path`documents?name=${file.name}`, file, { onProgress: (sent) => this.#note(id, { sent }) });
      this.dismiss(id);
    } finally {
      this.set({ finished: this.state.finished + 1 });
    }
  }

  #note(id, changes) {
    this.set({ files: this.state.files.map((entry) => (entry.id === id ? { ...entry, ...changes } : entry)) });
  }

  dismiss(id) {
    this.set({ files: this.state.files.filter((entry) => entry.id !== id) });
  }
}

/** `embedded` is null on a server that has no search by meaning. */
const isEmbedding = ({ embedded, passages }) => embedded !== null && embedded < passages;

export function Documents({ me, uploads }) {
  const { files, finished } = useStore(uploads);
  const { data: documents, error, reload } = useFetched(() => api.get("documents"), [finished]);
  const [over, setOver] = useState(false);
  const picker = useRef();
  useEffect(() => {
    const timer = documents?.some(isEmbedding) && setTimeout(reload, PROGRESS_MS);
    return () => clearTimeout(timer);
  }, [documents]);

  const take = (chosen) => [...chosen].forEach((file) => uploads.add(file, me.uploads));
  const onPick = ({ target }) => {
    take(target.files);
    target.value = "";
  };
  const onDrag = (event) => {
    event.preventDefault();
    setOver(event.type === "dragover");
    if (event.type === "drop") take(event.dataTransfer.files);
  };

  return html`
    <p class="muted">${t("documentsAbout")}</p>
    <button type="button" class="drop ${over ? "over" : ""}" onClick=${() => picker.current.click()}
      onDragOver=${onDrag} onDragLeave=${onDrag} onDrop=${onDrag}>
      <${Icon} name="upload" />
      <strong>${t("chooseFiles")}</strong>
      <span class="hint">${t("fileKinds", { size: size(me.uploads.bytes) })}</span>
    </button>
    <input ref=${picker} type="file" multiple hidden accept=${me.uploads.suffixes.join(",")} onChange=${onPick} />
    <${Problem} error=${error} onRetry=${reload} />
    <ul class="rows">
      ${files.map(
        (entry) => html`
          <${entry.asks ? NameTaken : Upload} key=${entry.id} name=${entry.file.name} sent=${entry.sent} error=${entry.error}
            onReplace=${() => uploads.replace(entry)} onDismiss=${() => uploads.dismiss(entry.id)} />
        `,
      )}
      ${documents?.map(
        ({ source, size: bytes, embedded, passages, unread = [] }) => html`
          <li class="row" key=${source}>
            <${Icon} name="file-text" />
            <div class="row-text">
              <span>${source}</span>
              <span class="hint">
                ${size(bytes)} · ${t(passages === 1 ? "onePassage" : "passages", { n: number(passages) })}
                ${isEmbedding({ embedded, passages }) && ` · ${t("embedding", { n: Math.floor((100 * embedded) / passages) })}`}
              </span>
              ${unread.map((each) => html`<${Unread} key=${each.kind} ...${each} />`)}
            </div>
            <${DeleteButton} name=${source} consequence=${t("deleteDocumentMeans")}
              onDelete=${() => api.delete(path`documents?name=${source}`).then(reload)} />
          </li>
        `,
      )}
    </ul>
    ${documents?.length === 0 && !files.length && html`<p class="empty">${t("noDocuments")}</p>`}
  `;
}

/** One kind of content that the assistant cannot find in a document. */
function Unread({ kind, count, places }) {
  const where = { count: number(count), places: places.map(localPlace).join(", ") };
  const detail = t(places.length ? "unreadAt" : "unreadCount", where);
  return html`<span class="hint" role="note">${t("notRead", { what: t(`unread.${kind}`), detail })}</span>`;
}

function NameTaken({ name, onReplace, onDismiss }) {
  return html`
    <li class="row">
      <${Icon} name="triangle-exclamation-point" />
      <div class="row-text">
        <span>${name}</span>
        <span class="hint" role="alert">${t("nameTaken")}</span>
        <div class="buttons">
          <button type="button" class="button" onClick=${singleClick(onDismiss)}>${t("keepOld")}</button>
          <button type="button" class="button" onClick=${singleClick(onReplace)}>${t("replace")}</button>
        </div>
      </div>
    </li>
  `;
}

function Upload({ name, sent, error, onDismiss }) {
  const stage = sent < 1 ? t("uploading", { percent: Math.round(sent * 100) }) : t("reading");
  return html`
    <li class="row">
      <${Icon} name=${error ? "file-text" : "loader-circle"} />
      <div class="row-text">
        <span>${name}</span>
        ${
          error
            ? html`<${Problem} error=${error} />`
            : html`<progress aria-label=${name} value=${sent} /><span class="hint">${stage}</span>`
        }
      </div>
      ${error && html`<${IconButton} icon="x" label=${t("dismiss")} onClick=${onDismiss} />`}
    </li>
  `;
}
