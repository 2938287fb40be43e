// Who is signed in. The token is kept for this origin alone, and sent only in a header, so no other site can use it.

import { inBrowser, inTab } from "../base/saved.js";
import { Store } from "../base/store.js";
import { api, credentials } from "./client.js";

const JWT = /^[\w-]+\.[\w-]+\.[\w-]+$/;

export const session = new Store({ checking: true, me: null, problem: null });

export const canSignOut = () => Boolean(inBrowser.get("token"));

export function followSession() {
  credentials.addEventListener("unauthorized", () => {
    const ended = canSignOut();
    inBrowser.set("token", null);
    if (ended || session.state.me) session.set({ me: null, problem: "sessionEnded" });
  });
  addEventListener("storage", ({ key }) => key?.endsWith(":token") && identify());
  addEventListener("hashchange", () => location.hash.startsWith("#link=") && arrive());
  arrive();
}

async function arrive() {
  const link = location.hash.match(/^#link=(.+)/)?.[1];
  if (link) {
    history.replaceState(null, "", "#/");
    try {
      inBrowser.set("token", (await api.post("session", { link })).token);
    } catch (error) {
      session.set({ problem: refusal(error, "linkRefused") });
    }
  }
  await identify();
}

/** Asked even with no token: the application's own authentication may know this browser. */
async function identify() {
  try {
    session.set({ me: await api.get("me"), checking: false, problem: null });
  } catch (error) {
    if (error.status === 401) return session.set({ me: null, checking: false });
    session.set({ checking: false, problem: "serverAway" });
    if (canSignOut()) setTimeout(identify, 3000);
  }
}

function refusal({ status }, ifRefused) {
  return { 401: ifRefused, 422: ifRefused, 429: "tooManySignIns" }[status] ?? "serverAway";
}

export async function signIn(key) {
  try {
    const token = JWT.test(key) ? key : (await api.post("session", { key })).token;
    const me = await api.get("me", undefined, { Authorization: `Bearer ${token}` });
    inBrowser.set("token", token);
    session.set({ me, problem: null });
  } catch (error) {
    session.set({ problem: refusal(error, "keyRefused") });
  }
}

export async function signOut() {
  // With the server away, this browser still forgets the token, which nobody else has.
  await api.delete("session").catch(() => {});
  inBrowser.set("token", null);
  inTab.clear();
  history.replaceState(null, "", "#/");
  session.set({ me: null, problem: null });
}
