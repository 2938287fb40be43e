import { followSession, session } from "../api/session.js";
import { followLook, look } from "../base/look.js";
import { useStore } from "../base/store.js";
import { html, render } from "../base/view.js";
import { SignIn } from "../shell/sign-in.js";
import { borrowChatSession } from "./account.js";
import { followAddress } from "./address.js";
import { Desk } from "./desk.js";
import { followKeys } from "./keys.js";

function App() {
  const { me, checking, problem } = useStore(session);
  useStore(look);
  if (checking) return null;
  // Keyed, so that nothing of one user's is left on the page for the next.
  return me ? html`<${Desk} key=${me.user_id} me=${me} />` : html`<${SignIn} problem=${problem} />`;
}

followLook();
borrowChatSession();
followSession();
followAddress();
followKeys();
render(html`<${App} />`, document.getElementById("app"));
