// The desk's words, and its lengths of time, in the page's language.

import { duration, number } from "../base/format.js";
import { visible } from "../base/json.js";
import { look } from "../base/look.js";
import { LANGUAGES } from "../base/strings.js";
import { STRINGS } from "./strings.js";

/** Like the chat's `t`, for the desk's own strings. A blank may be a user's name, so it cannot reorder the rest. */
export function say(name, blanks = {}) {
  const text = STRINGS[name][LANGUAGES.indexOf(look.state.language)];
  return text.replace(/\{(\w+)\}/g, (_, blank) => visible(String(blanks[blank])));
}

export const canSay = (name) => Object.hasOwn(STRINGS, name);

/** The time since a moment, in its largest unit. */
export function timeSince(iso) {
  const minutes = (Date.now() - new Date(iso)) / 60_000;
  if (minutes < 1) return say("underAMinute");
  const [unit, length] = minutes < 120 ? ["minute", 1] : minutes < 2880 ? ["hour", 60] : ["day", 1440];
  return number(Math.floor(minutes / length), { style: "unit", unit, unitDisplay: "short" });
}

/** A length of time, from milliseconds to hours. */
export function lengthOfTime(seconds) {
  if (seconds < 120) return duration(seconds);
  const [unit, length] = seconds < 7200 ? ["minute", 60] : ["hour", 3600];
  return number(seconds / length, { style: "unit", unit, unitDisplay: "short", maximumFractionDigits: 1 });
}

const HOUR_MS = 3_600_000;

/** An hour, a day or several days, in the reader's time zone. `until` is not included. */
export function spanOfTime(since, until) {
  const [from, to] = [new Date(since), new Date(until)];
  const day = { month: "short", day: "numeric" };
  if (to - from <= HOUR_MS) return from.toLocaleString(look.state.language, { ...day, hour: "numeric", minute: "2-digit" });
  const days = [from, new Date(to - 1)].map((each) => each.toLocaleDateString(look.state.language, day));
  return [...new Set(days)].join(" – ");
}
