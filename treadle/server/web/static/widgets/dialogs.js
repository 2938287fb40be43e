// Modal things are `dialog` elements, which keep the focus inside, give it back, and close on Escape.

import { t } from "../base/look.js";
import { useAction } from "../base/requests.js";
import { html, singleClick, useId, useLayoutEffect, useRef, useState } from "../base/view.js";
import { IconButton } from "./icon.js";
import { Problem } from "./problem.js";

export function Modal({ onClose, children, ...rest }) {
  const dialog = useRef();
  useLayoutEffect(() => {
    const { current } = dialog;
    const opener = document.activeElement;
    current.showModal();
    return () => {
      current.close();
      if (opener?.isConnected) opener.focus();
    };
  }, []);
  const onBackdrop = (event) => event.target === dialog.current && event.detail < 2 && onClose();
  return html`<dialog ref=${dialog} onClose=${onClose} onMouseDown=${onBackdrop} ...${rest}>${children}</dialog>`;
}

/** Asks first, since nothing here can be undone. */
export function DeleteButton({ name, consequence, onDelete }) {
  const [asking, setAsking] = useState(false);
  const { run, error } = useAction();
  const id = useId();
  const close = () => setAsking(false);
  const confirm = singleClick(({ currentTarget }) => {
    const around = currentTarget.closest("[role=tabpanel]");
    run(async () => {
      await onDelete();
      close();
      // This button has gone with its row, and has taken the focus with it.
      setTimeout(() => document.activeElement === document.body && around?.focus());
    });
  });
  return html`
    <${IconButton} icon="trash" label=${t("deleteNamed", { name })} onClick=${() => setAsking(true)} />
    ${
      asking &&
      html`
      <${Modal} class="confirm" role="alertdialog" aria-labelledby=${id} onClose=${close}>
        <div class="stack">
          <h2 id=${id}>${t("deleteQuestion")}</h2>
          <p class="quoted">${name}</p>
          <p class="muted">${consequence}</p>
          <${Problem} error=${error} />
          <div class="buttons end">
            <button type="button" class="button" onClick=${close}>${t("cancel")}</button>
            <button type="button" class="button destructive" onClick=${confirm}>${t("delete")}</button>
          </div>
        </div>
      <//>
    `
    }
  `;
}
