import { t } from "../base/look.js";
import { useAction } from "../base/requests.js";
import { html, submitted, useLayoutEffect, useRef, useState } from "../base/view.js";
import { Problem } from "./problem.js";
import { TextBox } from "./text-box.js";

/**
 * Changes one text in place. If `onSave` throws, the editor stays open with what was typed.
 * `onDisplaced` gets a changed text if the editor is taken off the page by anything but its own buttons.
 * Unless `mayBeEmpty`, there must be some text to save.
 */
export function InlineEditor({ label, initial, action = t("save"), maxLength, mayBeEmpty, onSave, onClose, onDisplaced }) {
  const [text, setText] = useState(initial);
  const { run, error } = useAction();
  const unsaved = useRef("");
  useLayoutEffect(() => () => unsaved.current && onDisplaced?.(unsaved.current), []);

  function onText(typed) {
    unsaved.current = typed === initial ? "" : typed.trim();
    setText(typed);
  }
  function close() {
    unsaved.current = "";
    onClose();
  }
  async function saveAndClose() {
    unsaved.current = "";
    await onSave(text.trim()).then(close, (refusal) => {
      onText(text);
      throw refusal;
    });
  }
  const canSave = Boolean(mayBeEmpty || text.trim());
  const save = () => canSave && run(saveAndClose);
  return html`
    <form class="stack editor" onSubmit=${submitted(save)}>
      <${TextBox} aria-label=${label} value=${text} maxlength=${maxLength} takesFocus
        onText=${onText} onEnter=${save} onEscape=${close} />
      <${Problem} error=${error} />
      <div class="buttons end">
        <button type="button" class="button" onClick=${close}>${t("cancel")}</button>
        <button class="button primary" disabled=${!canSave}>${action}</button>
      </div>
    </form>
  `;
}

/** State for an editor that takes its button's place. Give that button `opener` as its ref, and focus returns to it. */
export function useEditing() {
  const [editing, setEditing] = useState(false);
  const opener = useRef();
  const was = useRef(false);
  useLayoutEffect(() => {
    // Unless the user has moved on while it was saving.
    if (was.current && !editing && document.activeElement === document.body) opener.current?.focus();
    was.current = editing;
  }, [editing]);
  return { editing, opener, open: () => setEditing(true), close: () => setEditing(false) };
}
