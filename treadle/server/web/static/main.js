import { followSession, session } from "./api/session.js";
import { followLook, look } from "./base/look.js";
import { useStore } from "./base/store.js";
import { html, render } from "./base/view.js";
import { SignIn } from "./shell/sign-in.js";
import { Workspace } from "./shell/workspace.js";

function App() {
  const { me, checking, problem } = useStore(session);
  useStore(look);
  if (checking) return null;
  // Keyed, so that nothing of one user's is left on the page for the next.
  return me ? html`<${Workspace} key=${me.user_id} me=${me} />` : html`<${SignIn} problem=${problem} />`;
}

followLook();
followSession();
render(html`<${App} />`, document.getElementById("app"));
