// Following the calls that outlast their turn: those that wait for a result, run in the background, or are undone.

import { api, path } from "../api/client.js";
import { useFetched } from "../base/requests.js";
import { useEffect, useMemo } from "../base/view.js";
import { undoOutcome } from "../widgets/outcome.js";
import { outcomeOf, updateOf } from "./messages.js";
import { waitingMessages } from "./updates.js";

const PROGRESS_MS = 1500;
const WAITING_MS = 30_000; // a result comes as an update, so this only finds a timeout that is being reconciled
const STEP_OUTCOMES = { undone: "succeeded", stands: "failed" };

const isUnfinished = (outcome) => outcome === "waiting" || outcome === "background";

/**
 * The thread's later calls. Each has the `replyId` and `callId` of its card, `isOwn` unless it is nested, its `key` and
 * `name`, and whichever of these it has: its last `result`, its last `undo`, and its entry among the `unfinished`.
 * `isLost`: its message promises a result, but nothing is under way, as in a copy of a thread.
 */
export function useLaterCalls(conversation, state) {
  const { messages, updates, lastEntered, revision, running } = state;
  const { cards, told } = useMemo(() => readThread(state), [messages, updates, lastEntered]);
  const promised = cards.filter(({ promises, key }) => promises && !told.some((each) => each.key === key && each.result));
  const keys = promised.map(({ key }) => key).join();

  async function fetchUnfinished() {
    // A nested call leaves no sign in the messages, so any thread with a call may have one.
    if (!cards.length || (running && !keys && !data?.calls.length)) return data;
    // A process of an earlier release has no such route.
    const calls = await api.get(`${conversation.url}/calls`).catch((error) => (error.mayPass ? Promise.reject(error) : []));
    // The update that ends a call may still be on its way.
    if (promised.some(({ key }) => !calls.some((call) => call.key === key))) await conversation.readUpdates();
    return { calls, keys };
  }
  const { data, reload } = useFetched(fetchUnfinished, [keys, updates, revision, cards.length > 0]);

  useEffect(() => {
    if (!data?.calls.length) return;
    const wait = data.calls.some(({ stage }) => stage !== "waiting") ? PROGRESS_MS : WAITING_MS;
    const timer = setInterval(() => document.hidden || reload(), wait);
    return () => clearInterval(timer);
  }, [data]);

  return useMemo(() => {
    const calls = new Map();
    const add = (card, key, name, facts) => {
      if (!card) return;
      const isOwn = card.key === key || card.call.name === name;
      calls.set(key, { replyId: card.replyId, callId: card.call.id, isOwn, key, name, ...calls.get(key), ...facts });
    };
    for (const card of promised) add(card, card.key, card.call.name, { isLost: Boolean(data?.keys.includes(card.key)) });
    for (const { card, key, name, ...facts } of told) add(card, key, name, facts);
    for (const call of data?.calls ?? []) {
      const cancel = () => api.post(conversation.url + path`/calls/${call.key}/cancel`).finally(reload);
      add(findCard(cards, call), call.key, call.name, { unfinished: call, isLost: false, cancel });
    }
    return [...calls.values()];
  }, [cards, data]);
}

/** The calls that have a card, and what the updates have told of each call, in order. */
function readThread(state) {
  const messages = [...state.messages, ...waitingMessages(state)];
  const cards = [];
  const told = [];
  for (const message of messages) {
    if (message.type === "ai") cards.push(...(message.tool_calls ?? []).map((call) => ({ replyId: message.id, call })));
    if (message.type === "tool") {
      const card = cards.findLast(({ call }) => call.id === message.tool_call_id);
      const outcome = outcomeOf(message);
      const { reference, approval_id: reviewId } = message.response_metadata ?? {};
      // The reference of any other call may be that of one within it.
      if (card) Object.assign(card, { reviewId, promises: isUnfinished(outcome), key: isUnfinished(outcome) ? reference : undefined });
    }
    const update = updateOf(message);
    if (!update?.data?.key) continue;
    if (update.kind === "approval") {
      const card = cards.findLast(({ reviewId }) => reviewId === update.data.approval_id);
      if (card) Object.assign(card, { key: update.data.key, promises: isUnfinished(update.data.outcome) });
    }
    if (isAboutCall(update)) told.push({ update, card: findCard(cards, update.data) });
  }
  // A graph may drop an update's message, and another branch may have it. Its key still says whose it is.
  for (const update of state.updates.filter(isAboutCall)) {
    if (told.some((each) => each.update.message_id === update.message_id)) continue;
    told.push({ update, card: cards.findLast(({ key }) => key === update.data.key) });
  }
  told.sort((some, other) => some.update.number - other.update.number);
  return { cards, told: told.flatMap(({ update, card }) => factsIn(update, card)) };
}

const isAboutCall = ({ kind }) => kind === "result" || kind === "undo";

function factsIn(update, card) {
  const { key, name, outcome, steps } = update.data;
  if (update.kind === "result") return [{ card, key, name, result: update }];
  if (!steps) return [{ card, key, name, undo: outcome }];
  return steps.map((step) => ({ card, key: step.key, name: step.name, undo: STEP_OUTCOMES[step.state] ?? "unknown" }));
}

/** Some providers use one id again in a later reply, so the key decides, and then the arguments. */
function findCard(cards, { key, call_id: callId, name, args }) {
  const isOther = (card) => card.key && card.call.name === name;
  const candidates = cards.filter((card) => card.call.id === callId && !isOther(card));
  const isSameCall = ({ call }) => call.name === name && Object.entries(call.args).every(([k, v]) => isSame(v, args?.[k]));
  return cards.findLast((card) => card.key === key) ?? candidates.findLast(isSameCall) ?? candidates.at(-1);
}

const isSame = (some, other) => JSON.stringify(some) === JSON.stringify(other);

/** How a later call stands, or nothing if its card's own message has the last word. */
export function laterOutcome({ result, undo, unfinished, isLost }) {
  if (undo) return undoOutcome(undo);
  if (result) return result.data.outcome;
  return unfinished?.stage ?? (isLost ? "open" : undefined);
}
