// The tools that the user may use, with a form for each if they may call it directly.

import { api, path } from "../api/client.js";
import { audience, toolTitle } from "../base/audience.js";
import { t } from "../base/look.js";
import { useAction, useFetched } from "../base/requests.js";
import { useField } from "../base/store.js";
import { html, notSubmitted, pressed, useState } from "../base/view.js";
import { isHeld } from "../chat/updates.js";
import { Icon } from "../widgets/icon.js";
import { Problem } from "../widgets/problem.js";
import { blankFields } from "../widgets/schema.js";
import { SchemaFields } from "../widgets/schema-form.js";

/** `forms` keeps what was typed in each tool's form, which must outlive the panel. */
export function Tools({ me, conversation, forms, onLeave }) {
  // These two decide which agent it has.
  useField(conversation, "graph");
  useField(conversation, "chosen");
  const { name, from_graph: isFromGraph } = conversation.agent;
  if (isFromGraph) return html`<p class="muted">${t("toolsUnknown")}</p>`;
  return html`<${ToolList} key=${name} me=${me} agent=${name} conversation=${conversation} forms=${forms}
    onLeave=${onLeave} />`;
}

function ToolList({ me, agent, conversation, forms, onLeave }) {
  const { data: tools, error, reload } = useFetched(() => api.get(path`tools?assistant_id=${agent}`), []);
  const mayCall = me.permissions.includes("tools:call");
  const declines = useField(conversation, "interrupts").length > 0;
  const held = isHeld({ updates: useField(conversation, "updates") });
  const call = (name, args) => conversation.call(name, args).then(onLeave);
  return html`
    <p class="muted">${t(mayCall ? "toolsCallable" : "toolsListed")}</p>
    <${Problem} error=${error} onRetry=${reload} />
    ${tools?.length === 0 && html`<p class="empty">${t("noTools")}</p>`}
    <ul class="rows">
      ${tools?.map((tool) => {
        const key = JSON.stringify([agent, tool.name]);
        return html`
          <${Tool} key=${key} tool=${tool} declines=${declines && !held} held=${held} onCall=${mayCall && call}
            kept=${forms.get(key)} onKeep=${(args) => forms.set(key, args)} />
        `;
      })}
    </ul>
  `;
}

/** The name of the string that says who approves a tool's calls, or that it has an effect. */
function markOf({ approval, approver, effect }) {
  if (approver) return "approval.bySomeoneElse";
  if (approval !== "never") return `approval.${approval}`;
  return effect && "hasEffect";
}

function Tool({ tool, kept, onCall, ...forForm }) {
  const [beginsOpen] = useState(Boolean(kept));
  const [opened, setOpened] = useState(beginsOpen);
  const mark = markOf(tool);
  const about = html`
    <span class="tool-name"><code>${toolTitle(tool.name)}</code>${mark && html`<span class="tag">${t(mark)}</span>`}</span>
    ${!audience.isCustomer && html`<span class="tool-about">${tool.description}</span>`}
  `;
  if (!onCall) return html`<li class="tool">${about}</li>`;
  return html`
    <li>
      <details open=${beginsOpen} onToggle=${() => setOpened(true)}>
        <summary class="tool">${about}<${Icon} name="chevron-right" /></summary>
        ${opened && html`<${ToolForm} tool=${tool} kept=${kept} onCall=${onCall} ...${forForm} />`}
      </details>
    </li>
  `;
}

/** `declines`: something in the chat waits for an answer, and a new call would decline it. */
function ToolForm({ tool, kept, declines, held, onKeep, onCall }) {
  const [args, setArgs] = useState(() => kept ?? blankFields(tool.parameters));
  const onChange = (changed) => {
    setArgs(changed);
    onKeep(changed);
  };
  const { run, error } = useAction();
  const call = pressed(() => held || run(() => onCall(tool.name, args)));
  return html`
    <form class="stack tool-form" aria-label=${toolTitle(tool.name)} onSubmit=${notSubmitted}>
      <${SchemaFields} schema=${tool.parameters} values=${args} onChange=${onChange} />
      <${Problem} error=${error} />
      ${
        declines &&
        html`
        <div class="callout warning" role="status">
          <${Icon} name="triangle-exclamation-point" />
          <p>${t("callingDeclines")}</p>
        </div>
      `
      }
      <div class="buttons">
        <button type="button" class="button primary" aria-disabled=${held} onClick=${call}>
          <${Icon} name="play" />${t(declines ? "declineAndCall" : "callTool")}
        </button>
      </div>
      ${held && html`<p class="hint">${t("heldWhy")}</p>`}
    </form>
  `;
}
