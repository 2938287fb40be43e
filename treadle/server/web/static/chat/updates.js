// Reading a thread's updates: what has reached it from outside its owner's turns.

import { updateOf } from "./messages.js";

/** The known updates and the new ones, in order and each once. With nothing new, it is the same list. */
export function withUpdates(known, heard) {
  const all = new Map([...heard, ...known].map((update) => [update.id, update]));
  if (all.size === known.length) return known;
  return [...all.values()].sort((some, other) => some.number - other.number);
}

/** "requested" while the thread waits for staff, "taken" while they hold it, and otherwise "returned" or nothing. */
export const handoffOf = ({ updates }) => updates.findLast(({ kind }) => kind === "handoff")?.data.event;

export const isHeld = (state) => handoffOf(state) === "taken";

/** What follows the state's messages: the updates that have not entered it, and then the messages in the queue. */
export function waitingMessages({ messages, updates, lastEntered, queued }) {
  const stored = new Set(messages.map(({ id }) => id));
  const kept = new Set(updates.map((update) => update.message_id));
  const waiting = updates.filter(({ number }) => number > lastEntered).map(toMessage);
  return [...waiting, ...queued.filter(({ id }) => !kept.has(id))].filter(({ id }) => !stored.has(id));
}

function toMessage(update) {
  if (update.kind === "message") return { id: update.message_id, type: "human", content: update.data.content };
  return { id: update.message_id, type: "update", response_metadata: { treadle: "update", update } };
}

/** The updates that say how a review ended, by its id. A copy of a thread has them only among its messages. */
export function endingsOf({ messages, updates }) {
  const endings = [...messages.map(updateOf), ...updates].filter((update) => update?.kind === "approval");
  return new Map(endings.map((update) => [update.data.approval_id, update]));
}
