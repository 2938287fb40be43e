// The site that frames the bubble, and signs its user in. The token is held in memory, and stored nowhere.

import { ApiError, retrying } from "../api/client.js";
import { frame } from "../base/audience.js";

const PATIENCE_MS = 15_000;

export class Site {
  #origin;
  #token = null;
  #user; // undefined until the site first answers, and null if no one is signed in
  #asking = null;
  #requests = 0;
  #onAnswer = null;

  /** `origin` must be one that the operator has listed. */
  constructor(origin) {
    this.#origin = origin;
    addEventListener("message", ({ source, origin: sender, data }) => {
      if (source !== parent || sender !== origin) return;
      if (data?.type === "treadle:token" && data.request === this.#requests) this.#onAnswer?.(data);
      if (data?.type === "treadle:refresh") this.#refresh();
      if (data?.type === "treadle:shown") frame.set({ isShown: data.isShown });
    });
  }

  read() {
    return this.#token;
  }

  /** Asks for a new token, and says whether there is one. */
  renew() {
    this.#asking ??= this.#ask().finally(() => (this.#asking = null));
    return this.#asking;
  }

  close() {
    parent.postMessage({ type: "treadle:close" }, this.#origin);
  }

  showUnread(hasUnread) {
    parent.postMessage({ type: "treadle:unread", hasUnread }, this.#origin);
  }

  /** An answer that is on its way may be from before the site's user changed. */
  async #refresh() {
    await this.#asking?.catch(() => {});
    // Until the site has said who is there, the last user's token must not be used.
    await retrying(() => this.renew(), { onWait: () => (this.#token = null) });
  }

  async #ask() {
    const { token, failed } = await new Promise((resolve) => {
      this.#onAnswer = resolve;
      setTimeout(() => resolve({ failed: true }), PATIENCE_MS);
      parent.postMessage({ type: "treadle:need-token", request: ++this.#requests }, this.#origin);
    });
    if (failed) throw new ApiError(0);
    const user = subjectOf(token);
    if (this.#user !== undefined && user !== this.#user) return this.#startAgain();
    this.#user = user;
    this.#token = user === null ? null : token;
    return user !== null;
  }

  /** A page serves one user only, so that no request of one user's is ever tried again with the next one's token. */
  #startAgain() {
    this.#token = null;
    this.showUnread(false);
    history.replaceState(null, "", "#/");
    location.reload();
    return new Promise(() => {});
  }
}

function subjectOf(token) {
  try {
    return JSON.parse(atob(token.split(".")[1].replaceAll("-", "+").replaceAll("_", "/"))).sub ?? null;
  } catch {
    return null;
  }
}
