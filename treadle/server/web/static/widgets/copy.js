import { t } from "../base/look.js";
import { html, useState } from "../base/view.js";
import { IconButton } from "./icon.js";

/** `text` is a function, called at the click. */
export function CopyButton({ text, label = t("copy") }) {
  const [copied, setCopied] = useState(false);
  async function onClick() {
    await copy(text());
    setCopied(true);
    setTimeout(() => setCopied(false), 1500);
  }
  return html`<${IconButton} icon=${copied ? "check" : "copy"} label=${copied ? t("copied") : label} onClick=${onClick} />`;
}

async function copy(text) {
  try {
    await navigator.clipboard.writeText(text);
  } catch {
    // A page that is served over plain HTTP has only the older way.
    const fill = (event) => {
      event.clipboardData.setData("text/plain", text);
      event.preventDefault();
    };
    document.addEventListener("copy", fill, { once: true });
    document.execCommand("copy");
  }
}
