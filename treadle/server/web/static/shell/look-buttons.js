import { choose, look, t } from "../base/look.js";
import { html } from "../base/view.js";
import { IconButton } from "../widgets/icon.js";

const THEMES = {
  system: { icon: "sun-moon", next: "light" },
  light: { icon: "sun", next: "dark" },
  dark: { icon: "moon", next: "system" },
};

export function LookButtons() {
  const { language, theme } = look.state;
  // Named in itself, for the reader who cannot read the present one.
  const [other, name] = language === "en" ? ["zh-CN", "中文"] : ["en", "English"];
  const { icon, next } = THEMES[theme];
  return html`
    <button type="button" class="button quiet" lang=${other} onClick=${() => choose("language", other)}>${name}</button>
    <${IconButton} icon=${icon} label=${t(`theme.${theme}`)} onClick=${() => choose("theme", next)} />
  `;
}
