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
export const singleClick = (act) => (event) => (event.detail > 1 ? event.preventDefault() : act?.(event));

/** A form's handler. */
export const submitted = (act) => (event) => {
  event.preventDefault();
  act(event.currentTarget);
};
