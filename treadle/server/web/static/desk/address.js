// The open tab and item are in the fragment, as in #/approvals/ID, so a notification can link to one.
// A tab's own choices follow them as a query, as in #/overview?days=30.

import { path } from "../api/client.js";
import { Store } from "../base/store.js";

export const address = new Store({ tab: undefined, id: undefined, query: {} });

export function addressOf(tab, id, query = {}) {
  const search = String(new URLSearchParams(query));
  return `${id ? path`#/${tab}/${id}` : path`#/${tab}`}${search && `?${search}`}`;
}

function read() {
  const [, tab, id, search] = location.hash.match(/^#\/([^/?]+)(?:\/([^?]*))?(?:\?(.*))?/) ?? [];
  const query = Object.fromEntries(new URLSearchParams(search));
  try {
    address.set({ tab, id: id ? decodeURIComponent(id) : undefined, query });
  } catch {
    address.set({ tab, id, query });
  }
}

export function followAddress() {
  addEventListener("hashchange", read);
  read();
}

/** Only opening an item from its list adds to the history, so that Back on a phone leads to the list. */
export function go(tab, id, query = address.state.query) {
  history[id && !address.state.id ? "pushState" : "replaceState"](null, "", addressOf(tab, id, query));
  read();
}
