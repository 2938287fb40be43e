import { t } from "../base/look.js";
import { useStore } from "../base/store.js";
import { html, singleClick, submitted, useLayoutEffect, useRef } from "../base/view.js";
import { Icon, IconButton } from "../widgets/icon.js";
import { TextBox } from "../widgets/text-box.js";
import { TrayFiles, useDrop } from "./attachments.js";
import { isReview } from "./messages.js";
import { isHeld } from "./updates.js";

/** `limits` are those on attachments, if this agent takes any. */
export function Composer({ conversation, state, limits, onSend }) {
  const { tray } = conversation;
  // A run that the server begins by itself must not turn Send into Stop under the pointer.
  const busy = !conversation.takesMessage;
  const { files } = useStore(tray);
  const loading = state.phase === "loading";
  const send = () => loading || onSend();
  const stop = () => busy && conversation.stop();
  const hasMessage = Boolean(state.draft.trim() || files.length);
  const hasKeyboard = matchMedia("(pointer: fine)").matches;

  const picker = useRef();
  const attach = limits && ((chosen) => [...chosen].forEach((file) => tray.add(file)));
  const isDraggedOver = useDrop(attach);
  const onPick = ({ target }) => {
    attach(target.files);
    target.value = "";
  };
  const onPaste = (event) => {
    const { files: pasted, types } = event.clipboardData;
    // An office program offers copied text as a picture too.
    if (!attach || !pasted.length || (types.includes("text/plain") && types.includes("text/html"))) return;
    event.preventDefault();
    attach(pasted);
  };

  // The button that began a run (edit, regenerate, try again) is gone now, and has taken the focus with it.
  useLayoutEffect(() => {
    const hasLostFocus = document.hasFocus() && document.activeElement === document.body;
    if (busy && hasKeyboard && hasLostFocus) document.getElementById("composer").focus();
  }, [busy]);

  function note() {
    if (state.offline || state.unheard) return html`<${Icon} name="loader-circle" />${t("reconnecting")}`;
    if (isDraggedOver) return t("dropToAttach");
    if (files.some(({ error }) => error)) return t("removeRefused");
    if (busy || !hasMessage || !state.interrupts.length || isHeld(state)) return null;
    return t(state.interrupts.every(isReview) ? "sendingWithdraws" : "sendingDeclines");
  }

  return html`
    <form class="column composer" onSubmit=${submitted(send)}>
      <p class="composer-note" role="status">${note()}</p>
      <${TrayFiles} tray=${tray} files=${files} />
      <div class="composer-box ${isDraggedOver ? "over" : ""}">
        ${
          attach &&
          html`
          <${IconButton} icon="paperclip" label=${t("attach")} onClick=${() => picker.current.click()} />
          <input ref=${picker} type="file" multiple hidden accept=${limits.suffixes.join(",")} onChange=${onPick} />
        `
        }
        <${TextBox} id="composer" aria-label=${t("message")} placeholder=${t("messageHint")} value=${state.draft}
          takesFocus=${hasKeyboard && (parent === window || document.hasFocus())} onText=${(text) => conversation.type(text)} onEnter=${send}
          onPaste=${onPaste} />
        <${IconButton} kind="primary" icon=${busy ? "square" : "arrow-up"} label=${t(busy ? "stop" : "send")}
          aria-disabled=${!busy && (loading || !hasMessage || !tray.isReady)} onClick=${singleClick(busy ? stop : send)} />
      </div>
    </form>
  `;
}
