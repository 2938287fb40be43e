// Requests. Every path is relative to the page, so the app may be mounted under any prefix.

import { parse } from "../base/json.js";
import { inBrowser } from "../base/saved.js";

/** Fires "unauthorized" when the server refuses the token. `tokens` can `read` it, and may be able to `renew` it. */
export const credentials = Object.assign(new EventTarget(), { tokens: { read: () => inBrowser.get("token") } });

export class ApiError extends Error {
  /** `status` is 0 when no answer came. */
  constructor(status, body = "") {
    const { detail, reason } = problemIn(body);
    super(detail ?? (status ? `HTTP ${status}` : ""));
    this.status = status;
    this.reason = reason;
    this.name = status ? "ApiError" : "NetworkError";
  }

  get mayPass() {
    return [0, 429, 502, 503, 504].includes(this.status);
  }
}

function problemIn(body) {
  try {
    return JSON.parse(body) ?? {};
  } catch {
    return {}; // a proxy's own page
  }
}

export function authorization() {
  const token = credentials.tokens.read();
  return token ? { Authorization: `Bearer ${token}` } : {};
}

/** A path whose parts are escaped: path`threads/${id}`. */
export const path = (fixed, ...parts) => String.raw({ raw: fixed }, ...parts.map(encodeURIComponent));

/** `crypto.randomUUID` is missing from a page that is served over plain HTTP. */
export function newId() {
  const digit = () => (crypto.getRandomValues(new Uint8Array(1))[0] % 16).toString(16);
  return "xxxxxxxx-xxxx-4xxx-8xxx-xxxxxxxxxxxx".replace(/x/g, digit);
}

export const sleep = (milliseconds) => new Promise((wake) => setTimeout(wake, milliseconds));

export const unreachable = () => Promise.reject(new ApiError(0));

export function request(method, url, { body, headers, signal } = {}) {
  async function send() {
    const response = await fetch(url, {
      method,
      signal,
      cache: "no-store",
      headers: { ...authorization(), ...(body && { "Content-Type": "application/json" }), ...headers },
      body: body && JSON.stringify(body),
    }).catch(unreachable);
    if (response.ok) return response;
    throw new ApiError(response.status, await response.text().catch(unreachable));
  }
  return url === "session" ? send() : renewing(send);
}

/** Sends a request, and once more if its token was refused and another can be had. A refused one has done nothing. */
export async function renewing(send, mayRenew = true) {
  const { tokens } = credentials;
  const sent = tokens.read();
  try {
    return await send();
  } catch (error) {
    if (error.status !== 401) throw error;
    if (mayRenew && (await tokens.renew?.())) return renewing(send, false);
    if (sent === tokens.read()) credentials.dispatchEvent(new Event("unauthorized"));
    throw error;
  }
}

const verb = (method) => async (url, body, headers, signal) => {
  const text = await (await request(method, url, { body, headers, signal })).text().catch(unreachable);
  return text ? parse(text) : null;
};

export const api = {
  get: verb("GET"),
  post: verb("POST"),
  put: verb("PUT"),
  patch: verb("PATCH"),
  delete: verb("DELETE"),
};

const PATIENCE_MS = 10_000;

/**
 * Like `retrying`, for a request that should be answered soon: on a connection that drops traffic it would never end.
 * Each try gets twice as long as the last, so that a slow line still gets through. `attempt` is given a signal.
 */
export function insisting(attempt, options = {}) {
  let tried = 0;
  function limited() {
    const timeout = new AbortController();
    const timer = setTimeout(() => timeout.abort(new ApiError(0)), PATIENCE_MS * 2 ** Math.min(tried++, 4));
    const signal = AbortSignal.any([timeout.signal, options.signal].filter(Boolean));
    const aborted = new Promise((_, reject) => signal.addEventListener("abort", () => reject(signal.reason)));
    return Promise.race([aborted, attempt(signal)]).finally(() => clearTimeout(timer));
  }
  return retrying(limited, options);
}

/** Repeats `attempt` while its failure may pass. It must be safe to repeat. */
export async function retrying(attempt, { tries = Infinity, signal, onWait } = {}) {
  for (let tried = 1; ; tried++) {
    signal?.throwIfAborted();
    try {
      return await attempt();
    } catch (error) {
      if (!error.mayPass || tried >= tries) throw error;
      onWait?.();
      await sleep(Math.min(200 * 2 ** tried, 4000) * (0.5 + Math.random() / 2));
    }
  }
}
