// Browser storage. Names carry the page's path, since several agents may be mounted on one origin.

function shelf(kind) {
  const prefix = `treadle:${location.pathname}:`;
  const fallback = new Map(); // for a browser whose storage is blocked or full
  return {
    get(name) {
      try {
        return fallback.get(name) ?? window[kind].getItem(prefix + name);
      } catch {
        return null;
      }
    },
    set(name, value) {
      fallback.delete(name);
      try {
        if (value) window[kind].setItem(prefix + name, value);
        else window[kind].removeItem(prefix + name);
      } catch {
        if (value) fallback.set(name, value);
      }
    },
    clear() {
      fallback.clear();
      try {
        for (const key of Object.keys(window[kind])) if (key.startsWith(prefix)) window[kind].removeItem(key);
      } catch {
        // Blocked storage holds nothing.
      }
    },
  };
}

export const inBrowser = shelf("localStorage");
export const inTab = shelf("sessionStorage");
