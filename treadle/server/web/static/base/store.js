import { useLayoutEffect, useReducer, useState } from "./view.js";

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

/** One field of a store, so that a token of a reply does not redraw the whole page. */
export function useField(store, name) {
  const [, setValue] = useState();
  useLayoutEffect(() => {
    setValue(store.state[name]);
    return store.subscribe((state) => setValue(state[name]));
  }, [store]);
  return store.state[name];
}
