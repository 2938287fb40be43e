import { audience, inLanguage } from "../base/audience.js";
import { t } from "../base/look.js";
import { useStore } from "../base/store.js";
import { html, singleClick, useState } from "../base/view.js";
import { Icon } from "../widgets/icon.js";
import { AgentPicker, NoMessages, ThreadValues } from "./agents.js";
import { Composer } from "./composer.js";
import { Tour } from "./tour.js";
import { Transcript } from "./transcript.js";
import { HandoffBanner } from "./update.js";

export function Chat({ me, conversation, onTools }) {
  const state = useStore(conversation);
  const [isTouring, setTouring] = useState(false);
  if (isTouring) return html`<${Tour} onLeave=${() => setTouring(false)} />`;
  if (state.phase === "missing") {
    const stranded = [state.draft, ...conversation.tray.toKeep.map(({ name }) => name)].join("\n").trim();
    return html`
      <div class="blank">
        <h2>${t("missing")}</h2>
        <p class="muted">${t("missingWhy")}</p>
        ${
          stranded
            ? html`
              <p class="stranded" role="note" aria-label=${t("message")} tabindex="0">${stranded}</p>
              <a class="button" href="#/" onClick=${() => conversation.moveDraftToNewChat()}>${t("moveDraft")}</a>
            `
            : html`<a class="button" href="#/">${t("newChat")}</a>`
        }
      </div>
    `;
  }
  const { agent } = conversation;
  const modelProblem = me.agents.find(({ name }) => name === agent.name)?.model_problem; // `me` may be newer
  const loading = state.phase === "loading";
  const empty = !state.messages.length && !state.updates.length && !state.interrupts.length && !state.failure && !conversation.busy;
  const attachmentLimits = !agent.from_graph && me.attachments;
  const send = () => {
    if (audience.isCustomer || state.draft.trim() !== "/demo") return conversation.send();
    conversation.type("");
    setTouring(true);
  };
  const body = () => {
    if (loading) return html`<div class="blank muted"><${Icon} name="loader-circle" /></div>`;
    if (!agent.has_messages && state.graph) return html`<${ThreadValues} values=${state.values} />`;
    if (!empty) return html`<${Transcript} conversation=${conversation} state=${state} />`;
    if (audience.isCustomer) return html`<${Greeting} conversation=${conversation} />`;
    return html`<${Welcome} me=${me} conversation=${conversation} onTools=${onTools} />`;
  };
  return html`
    ${body()}
    <${HandoffBanner} state=${state} />
    ${modelProblem && !audience.isCustomer && html`<${NoModel} problem=${modelProblem} permissions=${me.permissions} />`}
    ${
      agent.has_messages || loading
        ? html`<${Composer} conversation=${conversation} state=${state} limits=${attachmentLimits} onSend=${send} />`
        : html`<${NoMessages} name=${agent.name} />`
    }
  `;
}

function Welcome({ me, conversation, onTools }) {
  const { agent } = conversation;
  return html`
    <div class="blank">
      <img src="web/icon.svg" alt="" width="44" height="44" />
      <h2>${t("welcome")}</h2>
      ${
        conversation.mayChooseAgent
          ? html`<${AgentPicker} agents=${me.agents} chosen=${agent.name} onChoose=${(name) => conversation.choose(name)} />`
          : html`<p class="muted">${agent.description || t("welcomeMore")}</p>`
      }
      <button type="button" class="button ${agent.from_graph ? "absent" : ""}" onClick=${onTools}>${t("seeTools")}</button>
    </div>
  `;
}

/** A suggestion is sent at once, unless the user has begun a message of their own, which it is then added to. */
function Greeting({ conversation }) {
  const { greeting, suggestions } = audience.bubble;
  function ask(question) {
    const hasOwnMessage = conversation.state.draft.trim() || conversation.tray.blocks.length;
    conversation.rescue(question);
    if (!hasOwnMessage) conversation.send();
  }
  return html`
    <div class="blank greeting">
      <h2>${inLanguage(greeting) || t("welcome")}</h2>
      ${suggestions.map(inLanguage).map(
        (question) => html`<button type="button" class="button" onClick=${singleClick(() => ask(question))}>${question}</button>`,
      )}
    </div>
  `;
}

function NoModel({ problem, permissions }) {
  const variable = problem.error === "ModelKeyError" && problem.message.match(/\w+_API_KEY/)?.[0];
  const remedy = variable ? t("noKeyHow", { variable }) : problem.message;
  return html`
    <div class="column">
      <div class="callout warning" role="note">
        <${Icon} name="triangle-exclamation-point" />
        <div>
          <strong>${t(variable ? "noKey" : "noModel")}</strong>
          <p>${remedy} ${permissions.includes("tools:call") && t("formsStillWork")} ${t("tour.hint")}</p>
        </div>
      </div>
    </div>
  `;
}
