import { t } from "../base/look.js";
import { html, singleClick, submitted, useLayoutEffect } from "../base/view.js";
import { Icon, IconButton } from "../widgets/icon.js";
import { TextBox } from "../widgets/text-box.js";

export function Composer({ conversation, state }) {
  const { busy } = conversation;
  const loading = state.phase === "loading";
  const send = () => loading || conversation.send();
  const stop = () => busy && conversation.stop();
  const declines = !busy && state.interrupts.length > 0 && state.draft.trim();
  const hasKeyboard = matchMedia("(pointer: fine)").matches;

  // The button that began a run (edit, regenerate, try again) is gone now, and has taken the focus with it.
  useLayoutEffect(() => {
    if (busy && hasKeyboard && document.activeElement === document.body) document.getElementById("composer").focus();
  }, [busy]);

  return html`
    <form class="column composer" onSubmit=${submitted(send)}>
      <p class="composer-note" role="status">
        ${state.offline ? html`<${Icon} name="loader-circle" />${t("reconnecting")}` : declines && t("sendingDeclines")}
      </p>
      <div class="composer-box">
        <${TextBox} id="composer" aria-label=${t("message")} placeholder=${t("messageHint")} value=${state.draft}
          takesFocus=${hasKeyboard} onText=${(text) => conversation.type(text)} onEnter=${send} />
        <${IconButton} kind="primary" icon=${busy ? "square" : "arrow-up"} label=${t(busy ? "stop" : "send")}
          aria-disabled=${!busy && (loading || !state.draft.trim())} onClick=${singleClick(busy ? stop : send)} />
      </div>
    </form>
  `;
}
