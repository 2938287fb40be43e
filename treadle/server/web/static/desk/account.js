// The desk has a session of its own, so one browser can be a customer and a supervisor. Without one it uses the chat's.

import { credentials } from "../api/client.js";
import { signOut } from "../api/session.js";
import { t } from "../base/look.js";
import { inBrowser } from "../base/saved.js";
import { html } from "../base/view.js";
import { LookButtons } from "../shell/look-buttons.js";
import { IconButton } from "../widgets/icon.js";

const chatTokenName = () => `treadle:${new URL(".", location).pathname}:token`;

function chatToken() {
  try {
    return localStorage.getItem(chatTokenName());
  } catch {
    return null; // Blocked storage holds nothing.
  }
}

const endOf = (token) => token?.slice(-8);

/** Someone who has signed out of the desk is not let back in by the session that the chat had then. */
function borrowedToken() {
  const token = chatToken();
  return endOf(token) === inBrowser.get("notToBorrow") ? null : token;
}

export function borrowChatSession() {
  credentials.tokens = { read: () => inBrowser.get("token") ?? borrowedToken() };
}

function leave() {
  const isBorrowed = credentials.tokens.read() === chatToken();
  signOut(); // It reads the token before it returns.
  if (isBorrowed) localStorage.removeItem(chatTokenName());
  inBrowser.set("notToBorrow", endOf(chatToken()));
}

export function Account({ me }) {
  return html`
    <div class="desk-account">
      <bdi class="clipped muted">${me.user_id}</bdi>
      <${LookButtons} />
      ${credentials.tokens.read() && html`<${IconButton} icon="log-out" label=${t("signOut")} onClick=${leave} />`}
    </div>
  `;
}
