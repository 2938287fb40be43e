import { useLayoutEffect, useReducer } from "./view.js";

/** State that lives outside any component. It is replaced, never changed in place. */
export class Store {
  #listeners = new Set();

  constructor(state) {
    this.state = state;
  }

  set(changes) {
    this.state = { ...this.state, ...changes };
    for (const listener of this.#listeners) listener(this.state);
  }

  subscribe(listener) {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }
}

export function useStore(store) {
  const [, redraw] = useReducer((count) => count + 1, 0);
  useLayoutEffect(() => store.subscribe(redraw), [store]);
  return store.state;
}
