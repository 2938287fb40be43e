// The controls that act on an open item.

import { t } from "../base/look.js";
import { html, notSubmitted, singleClick, useEffect, useId, useLayoutEffect, useRef, useState } from "../base/view.js";
import { Icon } from "../widgets/icon.js";
import { TextBox } from "../widgets/text-box.js";
import { Key } from "./keys.js";

const SETTLING_MS = 700;

/** A button that only changes what is shown. Its key presses it. */
export function Choice({ shortcut, label, onChoose, disabled = false }) {
  return html`
    <button type="button" class="button" aria-keyshortcuts=${shortcut} aria-disabled=${disabled}
      onClick=${singleClick(() => disabled || onChoose())}>
      ${label}${shortcut && html`<${Key} name=${shortcut === "Escape" ? "Esc" : shortcut} />`}
    </button>
  `;
}

/**
 * A button that changes something on the server. Its key only moves the focus to it, and Enter presses it.
 * It cannot be pressed just after it appears, since it may have taken the place of the one that was aimed at.
 */
export function Action({ shortcut, label, icon, kind = "primary", onAct, disabled = false }) {
  const [isSettling, setSettling] = useState(true);
  useEffect(() => {
    const timer = setTimeout(() => setSettling(false), SETTLING_MS);
    return () => clearTimeout(timer);
  }, []);
  const isBlocked = disabled || isSettling;
  return html`
    <button type="button" class="button action ${kind}" aria-keyshortcuts=${shortcut} data-needs-enter
      aria-disabled=${isBlocked} onClick=${singleClick(() => isBlocked || onAct())}>
      ${icon && html`<${Icon} name=${icon} />`}${label}
      ${shortcut && html`<${Key} name=${shortcut} />`}<${Key} name="↵" kind="enter" />
    </button>
  `;
}

/** Asks for the words that must go with a decision. Enter sends them. The children are any other fields. */
export function NoteForm({ question, label, kind, disabled, onSend, onCancel, children }) {
  const id = useId();
  const [text, setText] = useState("");
  const isBlocked = disabled || !text.trim();
  const send = () => isBlocked || onSend(text.trim());
  return html`
    <form class="stack" onSubmit=${notSubmitted}>
      <div class="field">
        <label for=${id}>${question}</label>
        <${TextBox} id=${id} takesFocus required maxlength="2000" value=${text} onText=${setText} onEnter=${send}
          onEscape=${onCancel} />
      </div>
      ${children}
      <div class="buttons">
        <button type="button" class="button ${kind}" aria-disabled=${isBlocked} onClick=${singleClick(send)}>
          ${label}<${Key} name="↵" />
        </button>
        <${Choice} shortcut="Escape" label=${t("cancel")} onChoose=${onCancel} />
      </div>
    </form>
  `;
}

/** Gives the open item the focus when `value` changes, if the control that had it has gone. */
export function useFocusKept(value) {
  const inside = useRef();
  useLayoutEffect(() => {
    if (document.activeElement === document.body) inside.current?.closest("[tabindex='-1']").focus({ preventScroll: true });
  }, [value]);
  return inside;
}
