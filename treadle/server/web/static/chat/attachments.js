// Files, as they are shown in a message and beside the message box.

import { path, request, retrying } from "../api/client.js";
import { size } from "../base/format.js";
import { visible } from "../base/json.js";
import { t } from "../base/look.js";
import { useAction } from "../base/requests.js";
import { html, useEffect, useRef, useState } from "../base/view.js";
import { Modal } from "../widgets/dialogs.js";
import { Icon, IconButton } from "../widgets/icon.js";
import { Problem } from "../widgets/problem.js";

const DOWNLOAD_KEPT_MS = 60_000;

const nameOf = ({ name }) => visible(String(name || t("unnamedFile")));

/** A block that Treadle has not stored is only named, since showing it could mean loading it from anywhere. */
export function Attachments({ blocks }) {
  const show = ({ type, attachment }) => {
    if (typeof attachment?.id !== "string") return html`<span class="tag">${t("attachment", { type })}</span>`;
    return html`<${type === "file" ? Document : Picture} attachment=${attachment} />`;
  };
  return html`<ul class="attachments">${blocks.map((block, at) => html`<li key=${at}>${show(block)}</li>`)}</ul>`;
}

function Document({ attachment }) {
  const { run, error, busy } = useAction();
  const { element, failure } = useWhenSeen(attachment.id, (signal) => request("HEAD", path`attachments/${attachment.id}`, { signal }));
  if ([failure?.status, error?.status].includes(404)) return html`<${Gone} attachment=${attachment} />`;
  return html`
    <button ref=${element} type="button" class="file" title=${t("download")} onClick=${() => run(() => download(attachment))}>
      <${Icon} name=${busy ? "loader-circle" : "file-text"} />
      <span class="clipped">${nameOf(attachment)}</span>
      <span class="hint">${size(Number(attachment.size))}</span>
    </button>
    <${Problem} error=${error} />
  `;
}

function Gone({ attachment }) {
  return html`
    <div class="file muted">
      <${Icon} name="ban" />
      <span class="clipped">${nameOf(attachment)}</span>
      <span class="hint">${t("fileIsGone")}</span>
    </div>
  `;
}

function Picture({ attachment }) {
  const [isOpen, setOpen] = useState(false);
  const { element, result: url, failure } = useWhenSeen(attachment.id, (signal) => loadScaled(attachment.id, signal));
  const name = nameOf(attachment);
  if (failure) return html`<${Document} attachment=${attachment} />`;
  return html`
    <button ref=${element} type="button" class="picture" aria-label=${name} title=${name} onClick=${() => setOpen(true)}>
      ${url && html`<img src=${url} alt="" />`}
    </button>
    ${
      isOpen &&
      html`
      <${Modal} class="viewer" aria-label=${name} onClose=${() => setOpen(false)}>
        <div class="bar">
          <div class="viewer-file"><${Document} attachment=${attachment} /></div>
          <${IconButton} icon="x" label=${t("close")} onClick=${() => setOpen(false)} />
        </div>
        <img src=${url} alt=${name} />
      <//>
    `
    }
  `;
}

/** The address of an image's scaled copy, which lasts until `signal` is aborted. */
async function loadScaled(id, signal) {
  const response = await request("GET", path`attachments/${id}/scaled`, { signal });
  const url = URL.createObjectURL(await response.blob());
  signal.addEventListener("abort", () => URL.revokeObjectURL(url));
  return url;
}

/** The `result` or the `failure` of `load`, which is called when the file's `element` first comes into view. */
function useWhenSeen(id, load) {
  const element = useRef();
  const [loaded, setLoaded] = useState({});
  useEffect(() => {
    const leaving = new AbortController();
    const { signal } = leaving;
    const observer = new IntersectionObserver(async (entries) => {
      if (!entries.some(({ isIntersecting }) => isIntersecting)) return;
      observer.disconnect();
      try {
        setLoaded({ result: await retrying(() => load(signal), { signal }) });
      } catch (failure) {
        if (!signal.aborted) setLoaded({ failure });
      }
    });
    if (element.current) observer.observe(element.current);
    return () => {
      observer.disconnect();
      leaving.abort();
    };
  }, [id]);
  return { element, ...loaded };
}

/** The blob has the type that the server gave, which no browser opens. */
async function download({ id, name, media_type: type }) {
  const href = URL.createObjectURL(await (await request("GET", path`attachments/${id}`)).blob());
  const savedAs = name || `${t("unnamedFile")}.${String(type).split("/").at(-1)}`;
  Object.assign(document.createElement("a"), { href, download: savedAs }).click();
  setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_KEPT_MS);
}

export function TrayFiles({ tray, files }) {
  if (!files.length) return null;
  return html`
    <ul class="tray" aria-label=${t("attachedFiles")}>
      ${files.map((file) => html`<${TrayFile} key=${file.id} file=${file} onRemove=${() => tray.remove(file.id)} />`)}
    </ul>
  `;
}

function TrayFile({ file: { block, sent, error, retry, ...file }, onRemove }) {
  const name = nameOf(file);
  const isOnItsWay = !block && !error;
  return html`
    <li class=${error ? "refused" : ""}>
      <div class="file">
        ${
          block?.type === "image"
            ? html`<${Picture} attachment=${block.attachment} />`
            : html`<${Icon} name=${isOnItsWay ? "loader-circle" : "file-text"} />`
        }
        <span class="clipped">${name}</span>
        ${isOnItsWay && html`<span class="hint">${sent < 1 ? `${Math.round(sent * 100)}%` : t("reading")}</span>`}
        <${IconButton} icon="x" label=${t("removeNamed", { name })} onClick=${onRemove} />
        ${isOnItsWay && html`<progress aria-label=${name} value=${sent} />`}
      </div>
      <${Problem} error=${error} onRetry=${retry} />
    </li>
  `;
}

/** Takes the files that are dropped anywhere on the page, and says whether some are being dragged over it. */
export function useDrop(onFiles) {
  const [isOver, setOver] = useState(false);
  useEffect(() => {
    if (!onFiles) return;
    function onDrag(event) {
      // The panel's own place for documents has had its turn already.
      const isOurs = event.dataTransfer.types.includes("Files") && !event.defaultPrevented;
      setOver(isOurs && event.type === "dragover");
      if (!isOurs) return;
      event.preventDefault();
      if (event.type === "drop") onFiles(event.dataTransfer.files);
    }
    const listening = new AbortController();
    for (const type of ["dragover", "dragleave", "drop"]) addEventListener(type, onDrag, { signal: listening.signal });
    return () => listening.abort();
  }, [Boolean(onFiles)]);
  return isOver;
}
