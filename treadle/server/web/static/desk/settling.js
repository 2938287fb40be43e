// The controls that settle a call, that undo one, and that deal with an undo which has failed.

import { api, path } from "../api/client.js";
import { t } from "../base/look.js";
import { html, useId, useState } from "../base/view.js";
import { TextBox } from "../widgets/text-box.js";
import { Action, Choice, NoteForm, useFocusKept } from "./actions.js";
import { say } from "./words.js";

/** The name of the tool whose call an entry is, or undoes. */
export const toolOf = ({ tool, undo_of: undoOf }) => (undoOf ? tool.replace(/^undo:/, "") : tool);

export const isFailedUndo = (entry) => Boolean(entry.undo_of) && entry.outcome === "failed" && !entry.settled_by;

/** `action` is a `useAction`. `hasKeys`: this is the only such entry on the page, so keys can stand for its buttons. */
export function Settling({ entry, access, action, hasKeys, onDone }) {
  const [outcome, setOutcome] = useState(null);
  const [result, setResult] = useState("");
  const inside = useFocusKept(outcome);
  const id = useId();
  const kind = isFailedUndo(entry) ? "undo." : "";
  const names = { tool: toolOf(entry), user: entry.user_id };
  const key = (letter) => (hasKeys ? letter : undefined);

  const settle = (note) =>
    action.run(async () => {
      await api.post(path`effects/${entry.key}/settle`, { outcome, note, result: result.trim() || null });
      onDone(say(`done.${entry.undo_of ? "undo." : ""}${outcome}`, names));
    });
  const tryAgain = () => action.run(() => requestUndo(entry.undo_of).then(() => onDone(say("done.undo", names))));

  function content() {
    if (outcome) {
      return html`
        <${NoteForm} question=${say(`howKnown.${kind}${outcome}`)} label=${say(`settle.${kind}${outcome}`)} disabled=${action.busy}
          kind=${outcome === "failed" ? "destructive" : "primary"} onSend=${settle} onCancel=${() => setOutcome(null)}>
          ${
            !entry.undo_of &&
            html`
            <div class="field">
              <label for=${id}>${say("resultForAssistant")}</label>
              <${TextBox} id=${id} maxlength="10000" value=${result} onText=${setResult} onEscape=${() => setOutcome(null)} />
            </div>
          `
          }
        <//>
      `;
    }
    const [yes, no] = kind ? ["undoneByHand", "letItStand"] : ["tookEffect", "tookNoEffect"];
    return html`
      <div class="buttons">
        ${kind && access.undo && html`<${Action} shortcut=${key("T")} label=${t("retry")} disabled=${action.busy} onAct=${tryAgain} />`}
        ${
          access.settle &&
          html`
          <${Choice} shortcut=${key("Y")} label=${say(yes)} onChoose=${() => setOutcome("succeeded")} />
          <${Choice} shortcut=${key("N")} label=${say(no)} onChoose=${() => setOutcome("failed")} />
        `
        }
      </div>
    `;
  }
  return html`<div ref=${inside}>${content()}</div>`;
}

/** It asks first, since an undo cannot itself be undone. */
export function Undoing({ entry, action, onDone }) {
  const [isAsking, setAsking] = useState(false);
  const inside = useFocusKept(isAsking);
  const names = { tool: entry.tool, user: entry.user_id };
  const undo = () => action.run(() => requestUndo(entry.key).then(() => onDone(say("done.undo", names))));
  return html`
    <div ref=${inside} class="stack">
      ${isAsking && html`<p role="alert">${say("undoQuestion", names)}</p>`}
      <div class="buttons">
        ${isAsking && html`<${Action} kind="destructive" label=${say("undoNow")} disabled=${action.busy} onAct=${undo} />`}
        <${Choice} key="toggle" label=${isAsking ? t("cancel") : say("undo")} onChoose=${() => setAsking(!isAsking)} />
      </div>
    </div>
  `;
}

const requestUndo = (key) => api.post(path`effects/${key}/undo`);
