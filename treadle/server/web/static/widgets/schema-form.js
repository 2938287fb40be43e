// Fields made from a JSON Schema. One that is not touched keeps its value exactly. The server has the last word.

import { argumentLabel, audience } from "../base/audience.js";
import { inWords, isRecord, pretty } from "../base/json.js";
import { t } from "../base/look.js";
import { html, singleClick, useId, useState } from "../base/view.js";
import { IconButton } from "./icon.js";
import { blankFields, blankValue, choicesOf, describe, emptyValue, fromText, toText, withField } from "./schema.js";
import { TextBox } from "./text-box.js";

/** `isEdit`: the fields begin with a call's values, so one that is cleared means nothing, and not its default. */
export function SchemaFields({ schema, values, onChange, isEdit = false, optional = false }) {
  // An argument that the schema does not name still gets a field, so that none is hidden.
  const [names] = useState(() => Object.keys({ ...schema.properties, ...(isRecord(values) && values) }));
  return names.map(
    (name) => html`
      <${Field} key=${name} name=${argumentLabel(name)} given=${schema.properties?.[name] ?? {}} value=${values?.[name]}
        required=${!optional && Boolean(schema.required?.includes(name))} isEdit=${isEdit}
        onChange=${(value) => onChange(withField(values, name, value))} />
    `,
  );
}

function Field({ name, given, value, required, isEdit, onChange }) {
  const id = useId();
  const [{ schema, kind }] = useState(() => describe(given, value));
  const [text, setText] = useState(() => toText(kind, value));
  const blank = required ? blankValue(given) : undefined;
  const cleared = isEdit ? emptyValue(given, schema, kind) : undefined;
  const empty = cleared === undefined ? blank : cleared;
  const mustBeFilled = required && blank === undefined;
  const title = html`${name} ${(!required || blank === null) && html`<span class="muted">${t("optional")}</span>`}`;

  if (kind === "group") {
    const onGroup = (group) => {
      const filled = { ...blankFields(schema), ...group };
      onChange(pretty(filled) === pretty(blankFields(schema)) ? blank : filled);
    };
    return html`
      <fieldset class="stack">
        <legend>${title}</legend>
        <${SchemaFields} schema=${schema} values=${value} optional=${!value && !blank} isEdit=${isEdit}
          onChange=${onGroup} />
      </fieldset>
    `;
  }
  if (kind === "groups") {
    return html`
      <fieldset class="stack">
        <legend>${title}</legend>
        <${Groups} name=${name} schema=${schema.items} items=${value ?? []} isEdit=${isEdit}
          onChange=${(items) => onChange(items.length ? items : empty)} />
      </fieldset>
    `;
  }

  function onText(typed) {
    const control = document.getElementById(id);
    setText(typed);
    try {
      const read = fromText(kind, typed);
      onChange(read === undefined ? empty : read);
      control.setCustomValidity("");
    } catch {
      control.setCustomValidity(t(kind === "number" ? "needsNumber" : "needsJson"));
    }
  }

  const description = !audience.isCustomer && schema.description; // it was written for the model
  const hint = [description, rangeOf(schema), HINTS[kind] && t(HINTS[kind])].filter(Boolean).join(" ");
  const shared = { id, required: mustBeFilled, value: text, "aria-describedby": hint ? `${id}-hint` : undefined };
  const onInput = (event) => onText(event.target.value);
  const placeholder = empty === undefined ? inWords(schema.default) : "";
  const controls = {
    choice: () => html`
      <select ...${shared} onChange=${onInput}>
        <option value="">${placeholder && t("byDefault", { value: placeholder })}</option>
        ${choicesOf(schema).map((choice) => html`<option value=${pretty(choice)}>${inWords(choice)}</option>`)}
      </select>
    `,
    // Not type="number", which rounds long ones and changes under the scroll wheel.
    number: () => html`<input ...${shared} autocomplete="off" placeholder=${placeholder} onInput=${onInput} />`,
    other: () => html`<${TextBox} ...${shared} class=${kind} placeholder=${placeholder} onText=${onText} />`,
  };
  return html`
    <div class="field">
      <label for=${id}>${title}</label>
      ${(controls[kind] ?? controls.other)()}
      ${hint && html`<p id="${id}-hint" class="hint">${hint}</p>`}
    </div>
  `;
}

/** A list of objects, each with its own fields. */
function Groups({ name, schema, items, isEdit, onChange }) {
  // A field holds its own text, so each item keeps its key when one before it is removed.
  const [keys, setKeys] = useState(() => items.map((_, at) => at));
  const add = () => {
    setKeys([...keys, Math.max(-1, ...keys) + 1]);
    onChange([...items, blankFields(schema)]);
  };
  const remove = (at) => {
    setKeys(keys.toSpliced(at, 1));
    onChange(items.toSpliced(at, 1));
  };
  return html`
    ${items.map(
      (item, at) => html`
        <fieldset key=${keys[at]} class="stack">
          <legend>${name} ${at + 1}</legend>
          <${SchemaFields} schema=${schema} values=${item} isEdit=${isEdit}
            onChange=${(changed) => onChange(items.with(at, changed))} />
          <div class="buttons end">
            <${IconButton} icon="trash" label=${t("removeNamed", { name: `${name} ${at + 1}` })}
              onClick=${singleClick(() => remove(at))} />
          </div>
        </fieldset>
      `,
    )}
    <div class="buttons"><button type="button" class="button" onClick=${add}>${t("addTo", { name })}</button></div>
  `;
}

const HINTS = { lines: "onePerLine", json: "asJson" };

function rangeOf({ minimum, maximum }) {
  return minimum !== undefined && maximum !== undefined && t("range", { minimum, maximum });
}
