// What the agent keeps of the user between threads: preferences, which are items in their store, and memories.

import { api, path } from "../api/client.js";
import { t } from "../base/look.js";
import { useAction, useFetched } from "../base/requests.js";
import { html, submitted } from "../base/view.js";
import { DeleteButton } from "../widgets/dialogs.js";
import { IconButton } from "../widgets/icon.js";
import { InlineEditor, useEditing } from "../widgets/inline-editor.js";
import { Problem } from "../widgets/problem.js";

const namespace = ["preferences"];

export function Memory({ revision }) {
  return html`<${Preferences} revision=${revision} /><${Memories} revision=${revision} />`;
}

function Preferences({ revision }) {
  const { data, error, reload } = useFetched(async () => {
    const { items } = await api.post("store/items/search", {
      namespace_prefix: namespace,
      limit: 1000,
      refresh_ttl: false,
    });
    return items.filter((item) => item.namespace.length === 1).sort((a, b) => a.key.localeCompare(b.key));
  }, [revision]);
  const put = (name, text) => api.put("store/preferences", { name, text }).then(reload);

  return html`
    <${Section} name="preferences" items=${data} error=${error} onRetry=${reload} onAdd=${put}
      inputs=${{ preferenceName: 100, preferenceValue: 1000 }}>
      ${data?.map(({ key, value: stored }) => {
        const value = stored.value ?? stored;
        const text = typeof value === "string" ? value : JSON.stringify(value);
        return html`
          <${Entry} key=${key} name=${key} text=${text} maxLength="1000"
            onSave=${async (typed) => typed !== text && put(key, typed)}
            onDelete=${() => api.delete("store/items", { namespace, key }).then(reload)} />
        `;
      })}
    <//>
  `;
}

function Memories({ revision }) {
  const { data, error, reload } = useFetched(() => api.get("memories"), [revision]);
  return html`
    <${Section} name="memories" items=${data} error=${error} onRetry=${reload} inputs=${{ newMemory: 500 }}
      onAdd=${(text) => api.post("memories", { text }).then(reload)}>
      ${data?.map(
        ({ id, text }) => html`
          <${Entry} key=${id} text=${text} maxLength="500"
            onSave=${(changed) => api.put(path`memories/${id}`, { text: changed }).then(reload)}
            onDelete=${() => api.delete(path`memories/${id}`).then(reload)} />
        `,
      )}
    <//>
  `;
}

/** `inputs` has the label and the longest text of each field in the form that adds one. */
function Section({ name, items, error, inputs, onAdd, onRetry, children }) {
  const adding = useAction();
  const add = (form) =>
    adding.run(async () => {
      const sent = [...form.querySelectorAll("input")].map((input) => [input, input.value]);
      await onAdd(...sent.map(([, text]) => text.trim()));
      // What was typed while it was saving stays.
      for (const [input, text] of sent) if (input.value === text) input.value = "";
    });
  return html`
    <section class="stack" aria-label=${t(name)}>
      <div><h2>${t(name)}</h2><p class="muted">${t(`${name}About`)}</p></div>
      <${Problem} error=${error} onRetry=${onRetry} />
      ${items?.length > 0 && html`<ul class="rows">${children}</ul>`}
      <form class="adder" onSubmit=${submitted(add)}>
        ${Object.entries(inputs).map(
          ([label, most]) => html`
            <input aria-label=${t(label)} placeholder=${t(label)} maxlength=${most} pattern=".*\\S.*" required />
          `,
        )}
        <button class="button">${t("add")}</button>
      </form>
      <${Problem} error=${adding.error} />
    </section>
  `;
}

function Entry({ name, text, maxLength, onSave, onDelete }) {
  const { editing, opener, open, close } = useEditing();
  const label = t("changeNamed", { name: name ?? text });
  return html`
    <li class="row">
      <div class="row-text">
        ${name && html`<span class="hint">${name}</span>`}
        ${
          editing
            ? html`<${InlineEditor} label=${label} initial=${text} maxLength=${maxLength} onSave=${onSave} onClose=${close} />`
            : html`<span>${text}</span>`
        }
      </div>
      ${
        !editing &&
        html`
        <${IconButton} ref=${opener} icon="pencil" label=${label} onClick=${open} />
        <${DeleteButton} name=${name ?? text} consequence=${t("forgetMeans")} onDelete=${onDelete} />
      `
      }
    </li>
  `;
}
