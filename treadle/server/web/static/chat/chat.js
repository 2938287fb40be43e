import { t } from "../base/look.js";
import { useStore } from "../base/store.js";
import { html } from "../base/view.js";
import { Icon } from "../widgets/icon.js";
import { Composer } from "./composer.js";
import { Transcript } from "./transcript.js";

export function Chat({ me, conversation, onTools }) {
  const state = useStore(conversation);
  if (state.phase === "missing") {
    return html`
      <div class="blank">
        <h2>${t("missing")}</h2>
        <p class="muted">${t("missingWhy")}</p>
        <a class="button" href="#/">${t("newChat")}</a>
      </div>
    `;
  }
  const empty = !state.messages.length && !state.failure && !conversation.busy;
  const body = () => {
    if (state.phase === "loading") return html`<div class="blank muted"><${Icon} name="loader-circle" /></div>`;
    if (!empty) return html`<${Transcript} conversation=${conversation} state=${state} />`;
    return html`
      <div class="blank">
        <img src="web/icon.svg" alt="" width="44" height="44" />
        <h2>${t("welcome")}</h2>
        <p class="muted">${t("welcomeMore")}</p>
        <button type="button" class="button" onClick=${onTools}>${t("seeTools")}</button>
      </div>
    `;
  };
  return html`
    ${body()}
    ${me.model_problem && html`<${NoModel} me=${me} />`}
    <${Composer} conversation=${conversation} state=${state} />
  `;
}

function NoModel({ me: { model_problem: problem, permissions } }) {
  const variable = problem.error === "ModelKeyError" && problem.message.match(/\w+_API_KEY/)?.[0];
  const remedy = variable ? t("noKeyHow", { variable }) : problem.message;
  return html`
    <div class="column">
      <div class="callout warning" role="note">
        <${Icon} name="triangle-exclamation-point" />
        <div>
          <strong>${t(variable ? "noKey" : "noModel")}</strong>
          <p>${remedy} ${permissions.includes("tools:call") && t("formsStillWork")}</p>
        </div>
      </div>
    </div>
  `;
}
