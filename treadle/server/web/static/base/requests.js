// Hooks for components that talk to the server.

import { useEffect, useRef, useState } from "./view.js";

const RETRY_MS = 3000;

/** What `fetcher` gives, fetched again when `inputs` change. The last answer stays until the next is here. */
export function useFetched(fetcher, inputs) {
  const [answer, setAnswer] = useState({});
  const latest = useRef(0);

  async function reload() {
    const mine = ++latest.current;
    try {
      const data = await fetcher();
      if (mine === latest.current) setAnswer({ data });
    } catch (error) {
      if (mine === latest.current) setAnswer(({ data }) => ({ data, error }));
    }
  }

  useEffect(() => void reload(), inputs);
  // A failure that may pass goes from the page by itself once it has.
  useEffect(() => {
    const timer = answer.error?.mayPass && setTimeout(reload, RETRY_MS);
    return () => clearTimeout(timer);
  }, [answer.error, ...inputs]);
  return { ...answer, reload };
}

/** Runs one action at a time, and keeps its error. */
export function useAction() {
  const [status, setStatus] = useState({});
  const running = useRef(false);

  async function run(action) {
    if (running.current) return;
    running.current = true;
    setStatus({ busy: true });
    try {
      await action();
      setStatus({});
    } catch (error) {
      setStatus({ error });
    } finally {
      running.current = false;
    }
  }

  return { ...status, run };
}

const PAGE = 50;
const LONGEST_REQUEST = 1000;

/** A list that `more` lengthens, while there is more. It is fetched whole each time, since its order may change. */
export function usePages(fetchPage, inputs) {
  const [wanted, setWanted] = useState(PAGE);

  async function fetchAll() {
    const items = [];
    for (let offset = 0; offset <= wanted && items.length === offset; offset += LONGEST_REQUEST) {
      items.push(...(await fetchPage({ offset, limit: Math.min(LONGEST_REQUEST, wanted + 1 - offset) })));
    }
    return items;
  }

  const { data, ...rest } = useFetched(fetchAll, [wanted, ...inputs]);
  return { ...rest, data: data?.slice(0, wanted), more: data?.length > wanted && (() => setWanted(wanted + PAGE)) };
}
