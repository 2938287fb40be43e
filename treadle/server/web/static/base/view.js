// Preact, with templates that need no compiler.

import htm from "../vendor/htm/htm.js";
import { Component, h } from "../vendor/preact/preact.js";

export * from "../vendor/preact/hooks.js";
export { h, render } from "../vendor/preact/preact.js";

export const html = htm.bind(h);

const same = (a, b) =>
  a === b || (Array.isArray(a) && Array.isArray(b) && a.length === b.length && a.every((item, i) => item === b[i]));

/** A component that renders again only when a prop, or an item of an array prop, is another object. */
export function memo(View) {
  return class extends Component {
    shouldComponentUpdate(next) {
      return Object.keys({ ...this.props, ...next }).some((name) => !same(next[name], this.props[name]));
    }
    render(props) {
      return h(View, props);
    }
  };
}

/** A handler that ignores the second click of a double click, by when another button may lie under the pointer. */
export const singleClick = (act) => (event) => (isSecond(event) ? event.preventDefault() : act?.(event));

let lastTap = { timeStamp: -Infinity };

/** Not every browser counts taps as it counts clicks. */
function isSecond({ detail, timeStamp, clientX: x, clientY: y }) {
  if (!detail || !matchMedia("(pointer: coarse)").matches) return detail > 1;
  const before = lastTap;
  lastTap = { timeStamp, x, y };
  return detail > 1 || (timeStamp - before.timeStamp < 400 && Math.hypot(x - before.x, y - before.y) < 24);
}

/** A form's handler. */
export const submitted = (act) => (event) => {
  event.preventDefault();
  act(event.currentTarget);
};

/** The handler of a form that only its button sends, so that Enter in a field cannot. Give that button `pressed`. */
export const notSubmitted = (event) => event.preventDefault();

export const pressed = (act) => singleClick((event) => event.currentTarget.form.reportValidity() && act());
