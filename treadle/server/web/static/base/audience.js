// Whom the page is for. A customer, in the bubble, is shown the operator's words in place of a programmer's.

import { look, t } from "./look.js";
import { Store } from "./store.js";
import { STRINGS } from "./strings.js";

/** `bubble` holds the operator's settings. Both are set before the chat is first drawn. */
export const audience = { isCustomer: false, bubble: {}, close: null, showUnread: null };

/** A bubble that has been closed goes on running, and its document does not count as hidden. */
export const frame = new Store({ isShown: true });

/** The operator's words, which are one text or one for each language. */
export function inLanguage(words) {
  if (typeof words !== "object") return words;
  return words[look.state.language.slice(0, 2)] ?? Object.values(words)[0];
}

const lookUp = (table, name) => (Object.hasOwn(table, name) ? inLanguage(table[name]) : undefined);

/** `untitled` is for a tool that no one has given a title. */
export function toolTitle(name, untitled = t("untitledTool")) {
  if (!audience.isCustomer) return name;
  return lookUp(audience.bubble.tools, name) ?? (`tool.${name}` in STRINGS ? t(`tool.${name}`) : untitled);
}

export const argumentLabel = (name) => (audience.isCustomer && lookUp(audience.bubble.arguments, name)) || name;
