import { h } from "../base/view.js";
import SHAPES from "../vendor/lucide-static/icons.js";

export function Icon({ name }) {
  const shapes = SHAPES[name].map(([tag, attributes]) => h(tag, attributes));
  return h("svg", { class: `icon icon-${name}`, viewBox: "0 0 24 24", "aria-hidden": "true" }, shapes);
}

export function IconButton({ icon, label, kind = "", ...rest }) {
  const attributes = { type: "button", class: `icon-button ${kind}`, "aria-label": label, title: label, ...rest };
  return h("button", attributes, h(Icon, { name: icon }));
}
