// How a run's events change a conversation. A replay from the start must be harmless, so all goes by id.

import { reasoningOf, textOf, ungrouped } from "./messages.js";

export const STREAM_MODES = ["messages-tuple", "updates", "tools"];

export function afterEvent(state, { event, data }) {
  const [mode, ...namespace] = event.split("|");
  // A graph that a tool invokes talks to that tool, and not to the user.
  if (mode !== "tools" && namespace.some((task) => task.startsWith("tools:"))) return state;
  return { ...state, ...HANDLERS[mode]?.(state, data) };
}

const HANDLERS = {
  // A second one means that the worker died, and the reply starts again.
  metadata: () => ({ replies: [], progress: {} }),

  // Parallel nodes stream at once, so each task has a reply of its own. A new id within a task is a second try.
  messages({ messages, replies }, [chunk, metadata]) {
    if (chunk.type !== "AIMessageChunk") return null;
    const { langgraph_node: node = "model", langgraph_checkpoint_ns: task } = metadata ?? {};
    const continued = replies.find(({ id }) => id === chunk.id);
    if (!continued && messages.some(({ id }) => id === chunk.id)) return null;
    const before = continued ?? { content: "" };
    const additional_kwargs = { reasoning_content: reasoningOf(before) + reasoningOf(chunk) };
    const reply = { id: chunk.id, type: "ai", content: before.content + textOf(chunk), additional_kwargs, node, task };
    if (continued) return { replies: replies.map((each) => (each === continued ? reply : each)) };
    return { replies: [...replies.filter((each) => each.task !== task), reply] };
  },

  // A message that has no id yet cannot be told from its replay, so it shows when the state is next read.
  updates(state, { __interrupt__: paused = [], ...nodes }) {
    const added = Object.values(nodes)
      .flat()
      .flatMap((update) => update?.messages ?? [])
      .filter((message) => message?.id && (message.type === "ai" || message.type === "tool"));
    // What is known of the last reply's calls must not pass to a new reply's, which may have the same ids.
    const hasNewReply = added.some(({ id, type }) => type === "ai" && !state.messages.some((known) => known.id === id));
    return {
      messages: merged(state.messages, added),
      interrupts: merged(state.interrupts, ungrouped(paused)),
      replies: stillStreaming(state.replies, nodes, added),
      ...(added.some(({ type }) => type === "ai") && { progress: {} }),
      ...(hasNewReply && { approvals: {}, callOutcomes: {} }),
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

/** The replies that go on after these nodes have ended. A node may keep its model's reply, or store something else. */
function stillStreaming(replies, nodes, added) {
  const rest = replies.filter((reply) => !added.some(({ id }) => id === reply.id));
  if (rest.length < replies.length) return rest;
  return replies.filter(({ node }) => !Object.hasOwn(nodes, node));
}

function merged(known, added) {
  if (!added.length) return known;
  return [...new Map([...known, ...added].map((item) => [item.id, item])).values()];
}
