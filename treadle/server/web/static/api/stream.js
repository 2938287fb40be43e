// Streams of events, through any number of dropped connections. `EventSource` cannot send credentials in a header.

import { parse } from "../base/json.js";
import { request, retrying, sleep, unreachable } from "./client.js";

const SILENCE_MS = 45_000; // the server sends heartbeats, so this much silence is a dead connection
const PACE_MS = 30; // tokens that come sooner are drawn together

/** Passes `onEvents` each batch of `{id, event, data}`, and returns the run's error, if it had one. */
export const followRun = (url, options) => follow(url, ["end", "error"], options);

/** The same for a thread. Its stream breaks off when the thread or the credentials go, and asking again says which. */
export const followThread = (url, options) => follow(url, [], options);

function follow(url, finalEvents, { signal, onEvents, onConnection }) {
  let after = "";

  async function connect() {
    const hangUp = new AbortController();
    const options = { headers: { "Last-Event-ID": after }, signal: AbortSignal.any([signal, hangUp.signal]) };
    const heard = async (waiting) => {
      const timer = setTimeout(() => hangUp.abort(), SILENCE_MS);
      return waiting.finally(() => clearTimeout(timer));
    };
    const response = await heard(request("GET", url, options));
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    onConnection(true);

    for (let rest = ""; ; await sleep(PACE_MS)) {
      const { value, done } = await heard(reader.read().catch(unreachable));
      if (done) return unreachable();
      const frames = (rest + value).split("\n\n");
      rest = frames.pop();
      const events = frames.map(decoded).filter(({ event }) => event);
      if (!events.length) continue;
      await onEvents(events);
      const last = events.at(-1);
      after = last.id;
      if (finalEvents.includes(last.event)) return last.data;
    }
  }

  return retrying(connect, { signal, onWait: () => onConnection(false) });
}

function decoded(frame) {
  const fields = Object.fromEntries(frame.split("\n").map((line) => line.match(/^(\w*):? ?(.*)$/s).slice(1)));
  return { id: fields.id, event: fields.event, data: fields.data && parse(fields.data) };
}
