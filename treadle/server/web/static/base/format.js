// Numbers and times, as the page's language writes them.

import { look, t } from "./look.js";

export const number = (value, options) => value.toLocaleString(look.state.language, options);

export const compact = (value) => number(value, { notation: "compact", maximumFractionDigits: 1 });

/** A small amount keeps three digits, so that it never looks like zero. */
export function money(amount, currency) {
  const places = amount > 0 ? Math.min(20, Math.max(2, 2 - Math.floor(Math.log10(amount)))) : 2;
  return number(amount, { style: "currency", currency, minimumFractionDigits: 2, maximumFractionDigits: places });
}

/** A cost as the server gives it. `amount` is null unless all of it is known. */
export function cost({ amount, known, currency }) {
  if (amount !== null) return money(amount, currency);
  return known ? t("costPartlyKnown", { known: money(known, currency) }) : t("costUnknown");
}

export const moment = (iso) =>
  new Date(iso).toLocaleString(look.state.language, { dateStyle: "medium", timeStyle: "short" });

export const utcDay = (iso) =>
  new Date(iso).toLocaleDateString(look.state.language, { month: "short", day: "numeric", timeZone: "UTC" });

export function duration(seconds) {
  if (seconds < 1) return t("milliseconds", { n: Math.max(1, Math.round(seconds * 1000)) });
  return t("seconds", { n: number(seconds, { maximumFractionDigits: seconds < 10 ? 1 : 0 }) });
}

export function size(bytes) {
  const [unit, scale] = bytes >= 1e6 ? ["MB", 1e6] : bytes >= 1e3 ? ["kB", 1e3] : ["B", 1];
  return `${number(bytes / scale, { maximumFractionDigits: 1 })}\u00a0${unit}`;
}
