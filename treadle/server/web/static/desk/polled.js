import { api } from "../api/client.js";
import { Store } from "../base/store.js";

const VISIBLE_MS = 2000;
const HIDDEN_MS = 20_000; // A hidden tab still has the count in its title.
const PATIENCE_MS = 15_000;

/** A route's latest `data`, with the `error` of the last try. It is read again and again while it is followed. */
export class Polled extends Store {
  #url;
  #timer;
  #latest = 0;
  #isFollowed = false;

  constructor(url) {
    super({ data: undefined, error: null });
    this.#url = url;
  }

  /** Returns the function that stops it. */
  follow() {
    const onShown = () => document.hidden || this.refresh();
    document.addEventListener("visibilitychange", onShown);
    this.#isFollowed = true;
    this.refresh();
    return () => {
      document.removeEventListener("visibilitychange", onShown);
      this.#isFollowed = false;
      clearTimeout(this.#timer);
    };
  }

  /** An answer that was already on its way is dropped, since it may be from before an action. */
  async refresh() {
    if (!this.#isFollowed) return;
    const mine = ++this.#latest;
    clearTimeout(this.#timer);
    const found = await api
      .get(this.#url, undefined, undefined, AbortSignal.timeout(PATIENCE_MS))
      .then((data) => ({ data, error: null }), failed);
    if (mine !== this.#latest || !this.#isFollowed) return;
    this.set(found);
    this.#timer = setTimeout(() => this.refresh(), document.hidden ? HIDDEN_MS : VISIBLE_MS);
  }
}

/** What was read stays through an outage, but not once it is deleted or forbidden. */
const failed = (error) => ([403, 404].includes(error.status) ? { error, data: undefined } : { error });
