// The page's language and theme.

import { inBrowser } from "./saved.js";
import { Store } from "./store.js";
import { LANGUAGES, STRINGS } from "./strings.js";

export const look = new Store({ language: "en", theme: "system" });

export function followLook() {
  look.subscribe(({ language, theme }) => {
    document.documentElement.lang = language;
    document.documentElement.dataset.theme = theme;
  });
  const preferred = navigator.language.startsWith("zh") ? "zh-CN" : "en";
  const saved = inBrowser.get("language");
  look.set({ language: LANGUAGES.includes(saved) ? saved : preferred, theme: inBrowser.get("theme") ?? "system" });
}

export function choose(name, value) {
  inBrowser.set(name, value);
  look.set({ [name]: value });
}

/** The string of this name, in the page's language, with each `{blank}` filled. */
export function t(name, blanks = {}) {
  const text = STRINGS[name][LANGUAGES.indexOf(look.state.language)];
  return text.replace(/\{(\w+)\}/g, (_, blank) => blanks[blank]);
}
