// The desk's words, and its lengths of time, in the page's language.

import { number } from "../base/format.js";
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
