// Reading a thread's messages, as the API gives them.

const blocks = ({ content }) => (Array.isArray(content) ? content : [content ?? ""]);

export const textOf = (message) =>
  blocks(message)
    .map((block) => (typeof block === "string" ? block : block.type === "text" ? block.text : ""))
    .join("");

export const reasoningOf = (message) =>
  message.additional_kwargs?.reasoning_content ||
  blocks(message)
    .map((block) => block.reasoning ?? block.thinking ?? "")
    .join("");

/** A message's content, which is a string unless it has files. */
export const contentOf = (text, files) => (files.length ? [...(text ? [{ type: "text", text }] : []), ...files] : text);

/** Images, files and the like. */
export const attachmentsOf = (message) => blocks(message).filter(({ type }) => /image|file|audio/.test(type));

/** "notice", "call" or "update" for a message that Treadle wrote itself. */
export const originOf = (message) => message.response_metadata?.treadle;

/** The thread update that a message stands for, if it stands for one. */
export const updateOf = (message) => (originOf(message) === "update" ? message.response_metadata.update : undefined);

/** Whether a message is the agent's own words, and has an id by which the server knows it. */
export const canBeRated = (message) => message.type === "ai" && !originOf(message) && textOf(message) && !/^at-\d+$/.test(message.id);

const TYPES = { user: "human", assistant: "ai" };

/** A state's messages, each with an id and a type. With no `add_messages`, a graph keeps whatever its nodes gave. */
export function messagesOf(values) {
  return [values?.messages ?? []].flat().map((given, at) => {
    let message = given ?? {};
    if (typeof given === "string") message = { type: "ai", content: given };
    if (Array.isArray(given)) message = { role: given[0], content: given[1] };
    // In a graph of the user's own, an update is stored as a human message.
    const type = updateOf(message) ? "update" : (message.role ?? message.type);
    return { ...message, id: message.id ?? `at-${at}`, type: TYPES[type] ?? type?.replace(/^AIMessageChunk$/, "ai") };
  });
}

/** Lists of messages, each of which begins with the user's message, a direct call or an update. */
export function turnsOf(messages) {
  const turns = [];
  for (const message of messages) {
    if (!turns.length || ["human", "update"].includes(message.type) || originOf(message) === "call") turns.push([]);
    turns.at(-1).push(message);
  }
  return turns;
}

/** A turn's replies, each with its results by call id. Some providers use one id again in a later reply. */
export function stepsOf(turn) {
  const steps = [];
  for (const message of turn) {
    if (message.type === "ai") steps.push({ reply: message, results: new Map() });
    if (message.type === "tool") steps.at(-1)?.results.set(message.tool_call_id, message);
  }
  return steps;
}

/** Whether an interrupt is Treadle's request to approve one call, and so belongs on that call's card. */
export const isApproval = ({ value }) => Boolean(value?.call_id && value.action_requests?.length);

/** Whether an interrupt waits for someone other than the user. */
export const isReview = ({ value }) => Boolean(value?.approver && value.action_requests?.length);

/** The id of the review that a tool's message says its call is awaiting. */
export const reviewIdOf = ({ response_metadata: metadata }) => (metadata?.outcome === "pending" ? metadata.approval_id : undefined);

/** The interrupts, with each group of approvals replaced by its members, which can be answered one by one. */
export const ungrouped = (interrupts) =>
  interrupts.flatMap((interrupt) => (isGroup(interrupt) ? interrupt.value.members : [interrupt]));

const isGroup = ({ value }) =>
  Boolean(value?.action_requests) && Array.isArray(value.members) && value.members.every((member) => member?.id);

/** How many of the graph's tasks wait for these interrupts. One call may have several nested approvals. */
export const countWaitingTasks = (interrupts) =>
  new Set(interrupts.map((interrupt) => (isApproval(interrupt) ? interrupt.value.call_id : interrupt.id))).size;

export function outcomeOf(result) {
  const outcome = result.response_metadata?.outcome;
  if (["unknown", "rejected", "declined", "expired", "lapsed", "withdrawn"].includes(outcome)) return outcome;
  if (result.status === "error") return "failed";
  return ["waiting", "background"].includes(outcome) ? outcome : "succeeded";
}

/** The keys that the report of an unknown outcome names: its call's own, or those of the effects within it. */
export const keysIn = (result) => [
  result.response_metadata?.reference,
  ...(textOf(result).match(/[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}/g) ?? []),
];

/** `fresh`, with the objects of `known` wherever nothing has changed, so that those turns are not drawn again. */
export function reconciled(known, fresh) {
  const byId = new Map(known.map((message) => [message.id, message]));
  return fresh.map((message) => {
    const old = byId.get(message.id);
    return old && JSON.stringify(old) === JSON.stringify(message) ? old : message;
  });
}
