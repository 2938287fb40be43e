// Asking the user: about a call, or whatever a tool's own `interrupt()` wants to know.

import { audience, toolTitle } from "../base/audience.js";
import { moment } from "../base/format.js";
import { inWords, isRecord, parse, visible } from "../base/json.js";
import { t } from "../base/look.js";
import { useAction } from "../base/requests.js";
import { html, notSubmitted, pressed, singleClick, submitted, useLayoutEffect, useRef, useState } from "../base/view.js";
import { Fields } from "../widgets/fields.js";
import { Icon } from "../widgets/icon.js";
import { Outcome } from "../widgets/outcome.js";
import { Problem } from "../widgets/problem.js";
import { SchemaFields } from "../widgets/schema-form.js";
import { TextBox } from "../widgets/text-box.js";
import { EditPreview, useEditPreview } from "./edit-preview.js";

/** `request` is LangChain's HITLRequest. It is hidden and not removed, so that a refused edit is still there. */
export function Approval({ request, hidden, settling, held, onAnswer, onPreview, standsAlone }) {
  const { action_requests: actions, review_configs: [config] = [], expires_at: expires } = request;
  const allowed = config?.allowed_decisions ?? ["approve", "edit", "reject"];
  const [mode, setMode] = useState("approve");
  const [args, setArgs] = useState(actions[0].args);
  const [reason, setReason] = useState("");
  const [unreadable, setUnreadable] = useState(false); // a field's text is not a value, so `args` lacks it
  const { run, error } = useAction();
  const preview = useEditPreview(mode === "edit" && !unreadable ? args : null, onPreview);
  const blocked = held || (mode === "edit" && !preview.mayApprove) || (settling && mode !== "reject");
  // A card's heading names the model's call, and any other tool must be named here.
  const titleOf = ({ name }) => toolTitle(name, name);
  const ownName = request.nested || (standsAlone && actions.length === 1) ? titleOf(actions[0]) : undefined;
  const wordsOf = (action) => (audience.isCustomer ? forCustomer(request, action) : inWords(action.description)) || titleOf(action);

  const form = useRef();
  const left = useRef(null);
  function go(next) {
    left.current = mode;
    setArgs(actions[0].args);
    setUnreadable(false);
    setMode(next);
  }
  useLayoutEffect(() => {
    const wanted = mode === "approve" ? `[name=${left.current}]` : "input, select, textarea, button";
    if (!left.current) return;
    form.current.scrollIntoView({ block: "nearest" });
    form.current.querySelector(wanted)?.focus();
  }, [mode]);

  const decision = {
    approve: { type: "approve" },
    edit: { type: "edit", edited_action: { name: actions[0].name, args, description: preview.call?.description } },
    reject: { type: "reject", message: reason.trim() },
  }[mode];
  async function send() {
    try {
      await onAnswer({ decisions: actions.map(() => decision) });
    } catch (refusal) {
      if (refusal.status === 422) preview.refresh(); // what the edit would do may have changed
      throw refusal;
    }
  }
  const decide = () => !blocked && run(send);
  const onInput = () => setUnreadable([...form.current.elements].some(({ validity }) => validity.customError));
  const offer = (next) =>
    allowed.includes(next) &&
    html`<button type="button" class="button" name=${next} aria-disabled=${held}
      onClick=${singleClick(() => held || go(next))}>${t(next)}</button>`;

  return html`
    <form ref=${form} class="call-body approval" aria-label=${ownName} hidden=${hidden}
      onSubmit=${notSubmitted} onKeyDown=${notHeld} onInput=${onInput}>
      ${ownName && html`<p class="approval-tool">${t("wantsToCall")} <span class="call-name">${visible(ownName)}</span></p>`}
      ${mode === "edit" && html`<p class="eyebrow">${t("beforeEdit")}</p>`}
      ${actions.map(
        (action) => html`
          <p class="approval-words ${mode === "edit" ? "muted" : ""}">
            ${visible(wordsOf(action))}
          </p>
          ${mode !== "edit" && html`<${Fields} values=${action.args} />`}
        `,
      )}
      ${
        mode === "edit" &&
        html`
        <${SchemaFields} isEdit schema=${config?.args_schema ?? {}} values=${args} onChange=${setArgs} />
        <${EditPreview} preview=${preview} wordsOf=${wordsOf} unreadable=${unreadable} refusal=${error} />
      `
      }
      ${
        mode === "reject" &&
        html`<${TextBox} aria-label=${t("reason")} placeholder=${t("reason")} maxlength="10000" value=${reason}
        onText=${setReason} onEnter=${decide} onEscape=${() => go("approve")} />`
      }
      <${Problem} error=${error} />
      <div class="buttons">
        ${
          allowed.includes(mode) &&
          html`
          <button type="button" class="button ${mode === "reject" ? "destructive" : "primary"}" aria-disabled=${blocked}
            onClick=${pressed(decide)}>
            <${Icon} name=${mode === "reject" ? "ban" : "check"} />${t(mode === "edit" ? "approveEdited" : mode)}
          </button>
        `
        }
        ${
          mode === "approve"
            ? [actions.length === 1 && offer("edit"), offer("reject")]
            : html`<button type="button" class="button" onClick=${singleClick(() => go("approve"))}>${t("cancel")}</button>`
        }
        ${expires && html`<span class="hint expiry">${t("expires", { when: moment(expires) })}</span>`}
      </div>
      ${held && html`<p class="hint">${t("heldWhy")}</p>`}
    </form>
  `;
}

/** A tool's preview is written for a person. Its description is for the model, and a warning is in English. */
function forCustomer({ preview, warning = "" }, { description }) {
  const words = preview === null ? "" : inWords(description).replace(warning, "").trim();
  return [words, warning && t("mayRepeat")].filter(Boolean).join("\n\n");
}

/** Enter that is still held from pressing Edit must not go on to approve. */
const notHeld = (event) => event.repeat && event.key === "Enter" && event.preventDefault();

/** A pause that belongs to no one call's card. */
export function Question({ value, hidden, settling, held, onAnswer, onPreview }) {
  return html`
    <div class="call pending" role="group" aria-label=${t("question")} hidden=${hidden}>
      <div class="call-head"><strong class="clipped">${t("question")}</strong><${Outcome} outcome="pending" /></div>
      ${
        value?.action_requests?.length
          ? html`<${Approval} standsAlone request=${value} settling=${settling} held=${held} onAnswer=${onAnswer} onPreview=${onPreview} />`
          : html`<${OpenQuestion} value=${value} settling=${settling} held=${held} onAnswer=${onAnswer} />`
      }
    </div>
  `;
}

/** The code that asked gets the answer as it is, so it may be words, yes or no as a boolean, or any JSON. */
function OpenQuestion({ value, settling, held, onAnswer }) {
  const blocked = settling || held;
  const [text, setText] = useState("");
  const [asJson, setAsJson] = useState(false);
  const { run, error } = useAction();
  const answer = () => !blocked && text.trim() && run(() => onAnswer(asJson ? parseAnswer(text) : text.trim()));
  const offer = (name, given) =>
    html`<button type="button" class="button" aria-disabled=${blocked}
      onClick=${singleClick(() => blocked || run(() => onAnswer(given)))}>${t(name)}</button>`;
  return html`
    <form class="call-body approval" onSubmit=${submitted(answer)}>
      ${isRecord(value) ? html`<${Fields} values=${value} />` : html`<p class="approval-words">${visible(inWords(value))}</p>`}
      <${TextBox} aria-label=${t("yourAnswer")} required value=${text} onText=${setText} onEnter=${answer} />
      <${Problem} error=${error} />
      <div class="buttons">
        <button class="button primary" aria-disabled=${blocked}>${t("answer")}</button>
        ${offer("yes", true)} ${offer("no", false)}
        <label class="hint as-json">
          <input type="checkbox" checked=${asJson} onChange=${() => setAsJson(!asJson)} />${t("sendAsJson")}
        </label>
      </div>
      ${held && html`<p class="hint">${t("heldWhy")}</p>`}
    </form>
  `;
}

function parseAnswer(text) {
  try {
    return parse(text);
  } catch {
    throw Object.assign(new Error(t("needsJson")), { name: "InvalidAnswerError" });
  }
}
