// The tools that the user may use, with a form for each if they may call it directly.

import { api, path } from "../api/client.js";
import { t } from "../base/look.js";
import { useAction, useFetched } from "../base/requests.js";
import { useField } from "../base/store.js";
import { html, notSubmitted, pressed, useState } from "../base/view.js";
import { Icon } from "../widgets/icon.js";
import { Problem } from "../widgets/problem.js";
import { SchemaFields } from "../widgets/schema-form.js";

export function Tools({ me, conversation, onLeave }) {
  // These two decide which agent it has.
  useField(conversation, "graph");
  useField(conversation, "chosen");
  const { name, from_graph: isFromGraph } = conversation.agent;
  if (isFromGraph) return html`<p class="muted">${t("toolsUnknown")}</p>`;
  return html`<${ToolList} key=${name} me=${me} agent=${name} conversation=${conversation} onLeave=${onLeave} />`;
}

function ToolList({ me, agent, conversation, onLeave }) {
  const { data: tools, error, reload } = useFetched(() => api.get(path`tools?assistant_id=${agent}`), []);
  const mayCall = me.permissions.includes("tools:call");
  const declines = useField(conversation, "interrupts").length > 0;
  const call = (name, args) => conversation.call(name, args).then(onLeave);
  return html`
    <p class="muted">${t(mayCall ? "toolsCallable" : "toolsListed")}</p>
    <${Problem} error=${error} onRetry=${reload} />
    ${tools?.length === 0 && html`<p class="empty">${t("noTools")}</p>`}
    <ul class="rows">
      ${tools?.map((tool) => html`<${Tool} key=${tool.name} tool=${tool} declines=${declines} onCall=${mayCall && call} />`)}
    </ul>
  `;
}

function Tool({ tool, declines, onCall }) {
  const [opened, setOpened] = useState(false);
  const mark = tool.approval === "never" ? tool.effect && "hasEffect" : `approval.${tool.approval}`;
  const about = html`
    <span class="tool-name"><code>${tool.name}</code>${mark && html`<span class="tag">${t(mark)}</span>`}</span>
    <span class="tool-about">${tool.description}</span>
  `;
  if (!onCall) return html`<li class="tool">${about}</li>`;
  return html`
    <li>
      <details onToggle=${() => setOpened(true)}>
        <summary class="tool">${about}<${Icon} name="chevron-right" /></summary>
        ${opened && html`<${ToolForm} tool=${tool} declines=${declines} onCall=${onCall} />`}
      </details>
    </li>
  `;
}

/** `declines`: something in the chat waits for an answer, and a new call would decline it. */
function ToolForm({ tool, declines, onCall }) {
  const [args, setArgs] = useState({});
  const { run, error } = useAction();
  const call = pressed(() => run(() => onCall(tool.name, args)));
  return html`
    <form class="stack tool-form" aria-label=${tool.name} onSubmit=${notSubmitted}>
      <${SchemaFields} schema=${tool.parameters} values=${args} onChange=${setArgs} />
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
        <button type="button" class="button primary" onClick=${call}>
          <${Icon} name="play" />${t(declines ? "declineAndCall" : "callTool")}
        </button>
      </div>
    </form>
  `;
}
