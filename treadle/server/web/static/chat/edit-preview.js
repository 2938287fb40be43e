// What an edit of a pending call would do. It is shown before the edit can be approved.

import { visible } from "../base/json.js";
import { t } from "../base/look.js";
import { html, useEffect, useMemo, useState } from "../base/view.js";
import { Fields } from "../widgets/fields.js";
import { Problem } from "../widgets/problem.js";

const TYPING_PAUSE_MS = 300;

/**
 * The preview of exactly these arguments, fetched shortly after each change. Null asks for none.
 * Once the server has answered, it has the previewed `call`, or `unavailable`, or an `error`.
 */
export function useEditPreview(args, fetchPreview) {
  const [refreshes, setRefreshes] = useState(0);
  const [answer, setAnswer] = useState({});
  // An answer is tied to its request, so one for earlier arguments never counts, not even for a frame.
  const request = useMemo(() => ({ args }), [args, refreshes]);

  useEffect(() => {
    if (!args) return;
    let superseded = false;
    const timer = setTimeout(async () => {
      const found = await fetchPreview(args).then((call) => ({ call }), fromError);
      if (!superseded) setAnswer({ request, ...found });
    }, TYPING_PAUSE_MS);
    return () => {
      superseded = true;
      clearTimeout(timer);
    };
  }, [request]);

  const { call, unavailable, error } = answer.request === request ? answer : {};
  const refresh = () => setRefreshes((count) => count + 1);
  return { call, unavailable, error, mayApprove: Boolean(call || unavailable), refresh };
}

/** 409 is the server's word that no preview can be had, and that the edit can still be sent. */
const fromError = (error) => (error.status === 409 ? { unavailable: true } : { error });

/** `refusal` is why the edit was refused when it was sent, which the form shows already. */
export function EditPreview({ preview: { call, unavailable, error, refresh }, wordsOf, unreadable, refusal }) {
  if (error && error.message === refusal?.message && error.status === 422) return null;
  if (error) return html`<${Problem} error=${error} onRetry=${error.status !== 422 && refresh} />`;

  function content() {
    if (unreadable) return html`<p class="muted">${t("previewNeedsValues")}</p>`;
    if (unavailable) return html`<p>${t("noPreview")}</p>`;
    if (!call) return html`<p class="muted">${t("previewing")}</p>`;
    return html`
      <p class="approval-words">${visible(wordsOf(call))}</p>
      <${Fields} values=${call.args} />
    `;
  }

  return html`
    <div class="edit-preview" role="status" aria-label=${t("afterEdit")}>
      <p class="eyebrow">${t("afterEdit")}</p>
      ${content()}
    </div>
  `;
}
