// The chat as the operator's own site frames it.

import { api, credentials, retrying } from "../api/client.js";
import { session } from "../api/session.js";
import { audience, inLanguage } from "../base/audience.js";
import { followLook, look, t } from "../base/look.js";
import { inTab } from "../base/saved.js";
import { useStore } from "../base/store.js";
import { html, render } from "../base/view.js";
import { followInPlace } from "../shell/navigation.js";
import { Workspace } from "../shell/workspace.js";
import { Icon, IconButton } from "../widgets/icon.js";
import { Site } from "./site.js";

function App() {
  const { me, problem } = useStore(session);
  if (me) return html`<${Workspace} me=${me} />`;
  return html`
    <div class="workspace">
      <main>
        <header class="bar">
          <h1 class="clipped">${inLanguage(audience.bubble.name)}</h1>
          <${IconButton} icon="x" label=${t("close")} onClick=${audience.close} />
        </header>
        <div class="blank" role="status">
          ${problem ? html`<p>${t(problem)}</p>` : html`<${Icon} name="loader-circle" />`}
          ${problem && html`<button type="button" class="button" onClick=${() => location.reload()}>${t("retry")}</button>`}
        </div>
      </main>
    </div>
  `;
}

async function signIn(site) {
  if (!(await site.renew())) return session.set({ problem: "signInOnSite" });
  // A new token that is refused is not renewed: a site that gives each one a new `sub` would restart the page for ever.
  credentials.tokens = { read: () => site.read() };
  const me = await api.get("me");
  credentials.tokens = site;
  Object.assign(audience.bubble, me.bubble);
  // The site's pages come and go, and each one frames the chat anew.
  if (!location.hash) history.replaceState(null, "", inTab.get(`address:${me.user_id}`) ?? "#/");
  session.set({ me, problem: null });
}

async function start() {
  const asked = new URLSearchParams(location.search);
  const settings = await retrying(() => api.get("bubble.json"));
  if (!settings.origins.includes(asked.get("site")) || parent === window) return;

  const site = new Site(asked.get("site"));
  Object.assign(audience, { isCustomer: true, bubble: settings, close: () => site.close(), showUnread: (has) => site.showUnread(has) });
  credentials.addEventListener("unauthorized", () => session.set({ me: null, problem: "tokenRefused" }));
  followLook();
  look.set({ language: asked.get("language") === "zh" ? "zh-CN" : "en" });
  document.documentElement.classList.add("in-bubble");
  document.documentElement.style.setProperty("--brand", settings.colour);
  addEventListener("click", followInPlace, { capture: true }); // the site's Back button must not walk through chats
  render(html`<${App} />`, document.getElementById("app"));

  const onWait = () => session.set({ problem: "serverAway" });
  await retrying(() => signIn(site), { onWait }).catch(() => session.set({ problem: "tokenRefused" }));
}

start();
