// Keeping a conversation up with what other windows, devices and programs do to its thread.

import { sleep } from "../api/client.js";
import { followThread } from "../api/stream.js";

const QUERY = "stream_mode=lifecycle&stream_mode=state_update&select=checkpoint_id";
const REFUSED_WAIT_MS = 5000;

/** Returns the function that stops it. A hidden tab lets go, since a browser has few connections to one server. */
export function keepCurrent(conversation) {
  let listening = null;
  let heard = { runs: [], checkpointId: "" };

  /** What is heard during the page's own run waits for its end, by when the page may know it already. */
  function catchUp() {
    const { runs, checkpointId } = heard;
    if (conversation.busy || !(runs.length || checkpointId)) return;
    heard = { runs: [], checkpointId: "" };
    if (checkpointId > conversation.state.checkpointId || !runs.every((id) => conversation.knowsRun(id))) conversation.load();
  }

  function onEvents(events) {
    for (const { event, data } of events) {
      if (event === "metadata") heard.runs.push(data.run_id);
      if (event === "state_update") heard.checkpointId = data.checkpoint_id ?? "";
      if (event === "thread_update") conversation.hear([data]);
    }
    catchUp();
  }

  async function listen(signal) {
    const showConnection = (up) => signal.aborted || conversation.set({ unheard: !up });
    function onConnection(up) {
      showConnection(up);
      // An update may have come before the stream was open. If this read fails, the next `load` reports why.
      if (up) conversation.readUpdates().catch(() => {});
    }
    while (!signal.aborted) {
      const refusal = await followThread(`${conversation.url}/stream?${QUERY}`, { signal, onEvents, onConnection }).catch(
        (error) => error,
      );
      showConnection(true);
      // A process of an earlier release has no such route, so a 404 alone does not mean that the thread is gone.
      if (refusal.status === 404 && (await conversation.exists()) === false) conversation.set({ phase: "missing" });
      await sleep(REFUSED_WAIT_MS);
    }
  }

  function update() {
    const isWanted = !document.hidden && conversation.state.phase === "ready";
    if (isWanted && !listening) {
      listening = new AbortController();
      listen(listening.signal);
    } else if (!isWanted && listening) {
      listening.abort();
      listening = null;
    }
    if (isWanted) catchUp();
  }

  function onVisibility() {
    const { phase, failure } = conversation.state;
    if (!document.hidden && phase === "ready" && !failure && !conversation.busy) conversation.load();
    update();
  }

  // An action sets several fields one after another, so this looks only once it has set them all.
  let isStopped = false;
  const unsubscribe = conversation.subscribe(() => queueMicrotask(() => isStopped || update()));
  document.addEventListener("visibilitychange", onVisibility);
  return () => {
    isStopped = true;
    unsubscribe();
    document.removeEventListener("visibilitychange", onVisibility);
    listening?.abort();
  };
}
