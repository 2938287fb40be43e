// How a run's events change a conversation. A replay from the start must be harmless, so all goes by id.

import { reasoningOf, textOf, ungrouped } from "./messages.js";

export const STREAM_MODES = ["messages-tuple", "updates", "tools"];

export const afterEvent = (state, { event, data }) => ({ ...state, ...HANDLERS[event]?.(state, data) });

const HANDLERS = {
  // A second one means that the worker died, and the reply starts again.
  metadata: () => ({ reply: null, progress: {} }),

  messages({ messages, reply }, [chunk]) {
    if (chunk.type !== "AIMessageChunk") return null;
    const continues = reply?.id === chunk.id;
    if (!continues && messages.some(({ id }) => id === chunk.id)) return null;
    const before = continues ? reply : { content: "" };
    const additional_kwargs = { reasoning_content: reasoningOf(before) + reasoningOf(chunk) };
    return { reply: { id: chunk.id, type: "ai", content: before.content + textOf(chunk), additional_kwargs } };
  },

  updates(state, { __interrupt__: paused = [], ...nodes }) {
    const added = Object.values(nodes)
      .flat()
      .flatMap((update) => update?.messages ?? [])
      .filter(({ type }) => type === "ai" || type === "tool");
    return {
      messages: merged(state.messages, added),
      interrupts: merged(state.interrupts, ungrouped(paused)),
      ...("model" in nodes && { reply: null, progress: {} }),
    };
  },

  tools({ progress }, { event, tool_call_id: id, delta }) {
    if (event !== "tool-output-delta") return null;
    const { message, done, total } = typeof delta === "string" ? { message: delta } : (delta ?? {});
    const given = {
      ...(typeof message === "string" && { message }),
      ...(Number.isFinite(done) && done >= 0 && { done }),
      ...(Number.isFinite(total) && total > 0 && { total }),
    };
    return { progress: { ...progress, [id]: { ...progress[id], ...given } } };
  },
};

function merged(known, added) {
  if (!added.length) return known;
  return [...new Map([...known, ...added].map((item) => [item.id, item])).values()];
}
