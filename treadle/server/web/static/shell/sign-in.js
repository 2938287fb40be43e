import { signIn } from "../api/session.js";
import { t } from "../base/look.js";
import { useAction } from "../base/requests.js";
import { html, submitted } from "../base/view.js";
import { Icon } from "../widgets/icon.js";
import { LookButtons } from "./look-buttons.js";

export function SignIn({ problem }) {
  const { run } = useAction();
  const onSubmit = submitted((form) => run(() => signIn(form.elements.key.value.trim())));
  return html`
    <main class="sign-in">
      <form class="stack" onSubmit=${onSubmit}>
        <img src="web/icon.svg" alt="" width="44" height="44" />
        <h1>${t("signInTitle")}</h1>
        ${problem && html`<div class="callout danger" role="alert"><${Icon} name="circle-x" /><p>${t(problem)}</p></div>`}
        <div class="field">
          <label for="key">${t("key")}</label>
          <input id="key" type="password" autocomplete="current-password" placeholder="trd_…" required autofocus />
        </div>
        <button class="button primary">${t("signIn")}</button>
        <p class="hint">${t("keyHint")} <code>treadle keys create USER</code></p>
      </form>
      <div class="buttons"><${LookButtons} /></div>
    </main>
  `;
}
