// The tools that the user may use, with a form for each if they may call it directly.

import { api, path } from "../api/client.js";
import { t } from "../base/look.js";
import { useAction, useFetched } from "../base/requests.js";
import { useField } from "../base/store.js";
import { html, singleClick, submitted, useState } from "../base/view.js";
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
  const call = (name, args) => conversation.call(name, args).then(onLeave);
  return html`
    <p class="muted">${t(mayCall ? "toolsCallable" : "toolsListed")}</p>
    <${Problem} error=${error} onRetry=${reload} />
    ${tools?.length === 0 && html`<p class="empty">${t("noTools")}</p>`}
    <ul class="rows">
      ${tools?.map((tool) => html`<${Tool} key=${tool.name} tool=${tool} onCall=${mayCall && call} />`)}
    </ul>
  `;
}

function Tool({ tool, onCall }) {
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
        ${opened && html`<${ToolForm} tool=${tool} onCall=${onCall} />`}
      </details>
    </li>
  `;
}

function ToolForm({ tool, onCall }) {
  const [args, setArgs] = useState({});
  const { run, error } = useAction();
  return html`
    <form class="stack tool-form" aria-label=${tool.name} onSubmit=${submitted(() => run(() => onCall(tool.name, args)))}>
      <${SchemaFields} schema=${tool.parameters} values=${args} onChange=${setArgs} />
      <${Problem} error=${error} />
      <div class="buttons">
        <button class="button primary" onClick=${singleClick()}><${Icon} name="play" />${t("callTool")}</button>
      </div>
    </form>
  `;
}
