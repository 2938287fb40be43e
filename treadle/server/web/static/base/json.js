// JSON that keeps long integers. A rounded order number in an approval would name another order.

const LONG = /(^|[:,[])\s*-?\d{16}/;

function exact(_, value, { source } = {}) {
  return /^-?\d+$/.test(source) && !Number.isSafeInteger(value) ? JSON.rawJSON(source) : value;
}

export const parse = (text) => JSON.parse(text, JSON.rawJSON && LONG.test(text) ? exact : undefined);

export const isScalar = (value) => value === null || typeof value !== "object" || Boolean(JSON.isRawJSON?.(value));

export const isRecord = (value) => !isScalar(value) && !Array.isArray(value);

export const pretty = (value) => JSON.stringify(value, null, 2);

/** Any value, for a line or a table's cell. */
export function inWords(value) {
  if (value === null || value === undefined) return "";
  if (typeof value === "string") return value;
  if (Array.isArray(value) && value.every(isScalar)) return value.map(inWords).join(", ");
  if (!isRecord(value) || !Object.values(value).every(isScalar)) return JSON.stringify(value);
  return Object.entries(value)
    .map(([key, item]) => `${key}: ${inWords(item)}`)
    .join(", ");
}

/** Spells out the invisible characters that reorder or hide text, so that what is approved is what was read. */
export const visible = (text) =>
  text.replace(/[\u200b\u202a-\u202e\u2066-\u2069\u{e0000}-\u{e007f}]/gu, (hidden) => {
    return `\\u{${hidden.codePointAt(0).toString(16)}}`;
  });
