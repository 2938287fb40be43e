// The open tab and item are in the fragment, as in #/approvals/ID, so a notification can link to one.

import { path } from "../api/client.js";
import { Store } from "../base/store.js";

export const address = new Store({ tab: undefined, id: undefined });

export const addressOf = (tab, id) => (id ? path`#/${tab}/${id}` : path`#/${tab}`);

function read() {
  const [, tab, id] = location.hash.match(/^#\/([^/]+)(?:\/(.+))?/) ?? [];
  try {
    address.set({ tab, id: id && decodeURIComponent(id) });
  } catch {
    address.set({ tab, id });
  }
}

export function followAddress() {
  addEventListener("hashchange", read);
  read();
}

/** Only opening an item from its list adds to the history, so that Back on a phone leads to the list. */
export function go(tab, id) {
  history[id && !address.state.id ? "pushState" : "replaceState"](null, "", addressOf(tab, id));
  read();
}
