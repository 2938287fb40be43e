// The user's documents, which the agent can search.

import { api, newId, path } from "../api/client.js";
import { upload } from "../api/upload.js";
import { number, size } from "../base/format.js";
import { t } from "../base/look.js";
import { useFetched } from "../base/requests.js";
import { Store, useStore } from "../base/store.js";
import { html, useRef, useState } from "../base/view.js";
import { DeleteButton } from "../widgets/dialogs.js";
import { Icon, IconButton } from "../widgets/icon.js";
import { Problem } from "../widgets/problem.js";

/** Sends files one by one. It outlives the tab, so that closing the panel loses neither progress nor errors. */
export class Uploads extends Store {
  #last = Promise.resolve();

  constructor() {
    super({ files: [], finished: 0, closed: false });
  }

  add(file, limits) {
    const id = newId();
    const note = (changes) =>
      this.set({ files: this.state.files.map((f) => (f.id === id ? { ...f, ...changes } : f)) });
    const error = refusal(file, limits);
    this.set({ files: [...this.state.files, { id, name: file.name, sent: 0, error }] });
    if (error) return;
    this.#last = this.#last.then(async () => {
      if (this.state.closed) return; // the next user's credentials must not carry this one's file
      await upload(file, (sent) => note({ sent })).then(
        () => this.dismiss(id),
        (failure) => note({ error: failure }),
      );
      this.set({ finished: this.state.finished + 1 });
    });
  }

  dismiss(id) {
    this.set({ files: this.state.files.filter((file) => file.id !== id) });
  }
}

/** The server would refuse these before reading them, and a browser may report that as a broken connection. */
function refusal(file, { bytes, suffixes }) {
  if (file.size > bytes) return { status: 413 };
  return suffixes.some((suffix) => file.name.toLowerCase().endsWith(suffix)) ? null : { status: 415 };
}

export function Documents({ me, uploads }) {
  const { files, finished } = useStore(uploads);
  const { data: documents, error, reload } = useFetched(() => api.get("documents"), [finished]);
  const [over, setOver] = useState(false);
  const picker = useRef();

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
      ${files.map((file) => html`<${Upload} key=${file.id} ...${file} onDismiss=${() => uploads.dismiss(file.id)} />`)}
      ${documents?.map(
        ({ source, size: bytes, passages }) => html`
          <li class="row" key=${source}>
            <${Icon} name="file-text" />
            <div class="row-text">
              <span>${source}</span>
              <span class="hint">
                ${size(bytes)} · ${t(passages === 1 ? "onePassage" : "passages", { n: number(passages) })}
              </span>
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
