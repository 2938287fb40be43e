// Who is signed in. The token is kept for this origin alone, and sent only in a header, so no other site can use it.

import { inBrowser, inTab } from "../base/saved.js";
import { Store } from "../base/store.js";
import { api, ApiError, authorization, credentials, insisting } from "./client.js";

const JWT = /^[\w-]+\.[\w-]+\.[\w-]+$/;

const RECHECK_MS = 3000;
let recheck;
let enteredWith; // the token of the user who is shown

export const session = new Store({ checking: true, me: null, problem: null });

export const canSignOut = () => Boolean(inBrowser.get("token"));

/** For a request that is tried again later, by when the token may be the next user's. */
export function checkSignedIn(me) {
  if (session.state.me?.user_id !== me.user_id) throw new ApiError(401);
}

export function followSession() {
  credentials.addEventListener("unauthorized", () => {
    const ended = canSignOut();
    inBrowser.set("token", null);
    if (ended || session.state.me) session.set({ me: null, problem: "sessionEnded" });
  });
  addEventListener("storage", ({ key }) => key?.endsWith(":token") && followOtherTab());
  addEventListener("hashchange", () => location.hash.startsWith("#link=") && arrive());
  arrive();
}

/** The last user leaves the page at once, since the server may be slow to say whose the new token is. */
function followOtherTab() {
  if (inBrowser.get("token") !== enteredWith) session.set({ me: null });
  identify();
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
  const askedWith = inBrowser.get("token");
  const [me, error] = await api.get("me").then((found) => [found], (failure) => [null, failure]);
  if (me && askedWith === inBrowser.get("token")) return enter(me);
  const { problem } = session.state;
  if (error?.status === 401) {
    session.set({ me: null, checking: false, problem: problem === "serverAway" ? null : problem });
  } else if (error) {
    session.set({ checking: false, problem: "serverAway" });
    identifyLater();
  }
}

function enter(me) {
  enteredWith = inBrowser.get("token");
  session.set({ me, checking: false, problem: null });
  // The operator mends this with a restart, of which nothing else would tell the page.
  if (me.agents.some((agent) => agent.model_problem)) identifyLater();
}

function identifyLater() {
  clearTimeout(recheck);
  recheck = setTimeout(() => (document.hidden ? identifyLater() : identify()), RECHECK_MS);
}

function refusal({ status }, ifRefused) {
  return { 401: ifRefused, 422: ifRefused, 429: "tooManySignIns" }[status] ?? "serverAway";
}

export async function signIn(key) {
  try {
    const token = JWT.test(key) ? key : (await api.post("session", { key })).token;
    const me = await api.get("me", undefined, { Authorization: `Bearer ${token}` });
    inBrowser.set("token", token);
    enter(me);
  } catch (error) {
    session.set({ problem: refusal(error, "keyRefused") });
    if (session.state.problem === "serverAway") identifyLater();
  }
}

/** The browser forgets the token at once. The page keeps it only until the server has heard that the session is over. */
export async function signOut() {
  const headers = authorization();
  clearTimeout(recheck);
  inBrowser.set("token", null);
  inTab.clear();
  history.replaceState(null, "", "#/");
  session.set({ me: null, problem: null });

  const onWait = () => session.set({ problem: session.state.problem ?? "signOutWaits" });
  try {
    await insisting((signal) => api.delete("session", undefined, headers, signal), { onWait });
  } catch (error) {
    if (error.status !== 401) return session.set({ problem: "signOutFailed" }); // 401: it had ended already
  }
  if (session.state.problem === "signOutWaits") session.set({ problem: null });
}
