// Between a tool's JSON Schema and the text in a form's fields.

import { isRecord, parse, pretty } from "../base/json.js";

/** The schema without its "or null", and the kind of control that suits it and the value that it has now. */
export function describe(given, value) {
  const options = (given.anyOf ?? given.oneOf ?? [given]).filter(({ type }) => type !== "null");
  const schema = options.length === 1 ? { ...given, ...options[0] } : given;
  const types = options.flatMap(({ type }) => type).filter((type) => type !== "null");
  return { schema, kind: kindOf(schema, types, value) };
}

function kindOf(schema, types, value) {
  const [type] = types;
  if (schema.enum) return "choice";
  if (types.length !== 1) return types.includes("string") && typeof (value ?? "") === "string" ? "text" : "json";
  if (type === "string") return "text";
  if (type === "boolean") return "choice";
  if (type === "integer" || type === "number") return "number";
  if (hasFields(schema)) return "group";
  if (type === "array" && hasFields(schema.items) && Array.isArray(value ?? []) && (value ?? []).every(isRecord)) {
    return "groups";
  }
  const oneLineEach = Array.isArray(value ?? []) && (value ?? []).every((item) => /^.+$/.test(item));
  return type === "array" && schema.items?.type === "string" && oneLineEach ? "lines" : "json";
}

const hasFields = (schema) => Object.keys(schema?.properties ?? {}).length > 0;

export const choicesOf = (schema) => schema.enum ?? [true, false];

export function toText(kind, value) {
  if (value === undefined || value === null) return "";
  if (kind === "text" && typeof value === "string") return value;
  return kind === "lines" ? value.join("\n") : pretty(value);
}

/** Undefined for an empty field, so that the tool's default holds. Throws if the text is not of its kind. */
export function fromText(kind, text) {
  if (kind === "text") return text || undefined;
  if (!text.trim()) return undefined;
  if (kind === "lines") return text.split("\n").filter((line) => line.trim());
  return kind === "number" ? toNumber(text) : parse(text);
}

/** The value that says "nothing" in a field, if its type has one. */
export function emptyValue(given, schema, kind) {
  if (kind === "choice") return undefined; // its empty option is named as the default
  if (schema.type === "array") return [];
  if (isNullable(given)) return null;
  if (schema.type === "object") return {};
  return kind === "text" ? "" : undefined;
}

const isNullable = (given) => (given.anyOf ?? given.oneOf ?? [given]).flatMap(({ type }) => type).includes("null");

/** What a required field holds while nothing is typed in it. Undefined if something must be. */
export function blankValue(given) {
  if (isNullable(given)) return null;
  const { schema, kind } = describe(given);
  if (kind === "group") return blankFields(schema);
  return schema.type === "array" && !schema.minItems ? [] : undefined;
}

/** An object's value before anything is typed in it. */
export function blankFields({ properties = {}, required = [] }) {
  const blanks = required.map((name) => [name, blankValue(properties[name] ?? {})]);
  return Object.fromEntries(blanks.filter(([, value]) => value !== undefined));
}

function toNumber(typed) {
  const text = typed.normalize("NFKC").replace("。", ".").trim(); // a Chinese input method gives full-width forms
  if (/^-?[1-9]\d*$/.test(text)) return parse(text); // which keeps a long one exact
  if (!Number.isFinite(Number(text))) throw new TypeError("not a number");
  return Number(text);
}

/** A copy of `record` with one field set, or left out. */
export function withField(record, name, value) {
  const { [name]: _, ...rest } = isRecord(record) ? record : {};
  return value === undefined ? rest : { ...(isRecord(record) && record), [name]: value };
}
