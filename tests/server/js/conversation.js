// Holds a conversation through the real useStream hook, as Agent Chat UI does, and prints what the hook showed.
import { JSDOM } from "jsdom";

const { window } = new JSDOM("<div id='root'></div>", { url: "http://localhost/" });
Object.assign(globalThis, { window, document: window.document });
globalThis.navigator ??= window.navigator;
const { createElement, useState } = await import("react");
const { createRoot } = await import("react-dom/client");
const { useStream } = await import("@langchain/langgraph-sdk/react");

const [apiUrl, apiKey, first, second] = process.argv.slice(2);
const shown = { custom: [] };
let hook;

function Chat() {
  const [threadId, onThreadId] = useState(null);
  const onCustomEvent = (event) => shown.custom.push(event);
  hook = useStream({ apiUrl, apiKey, assistantId: "agent", threadId, onThreadId, onCustomEvent, fetchStateHistory: true });
  return null;
}

async function settled() {
  do await new Promise((resolve) => setTimeout(resolve, 100));
  while (!hook || hook.isLoading || hook.isThreadLoading);
  if (hook.error) throw hook.error;
  return hook.messages.map((message) => message.content);
}

async function submit(values, options) {
  await hook.submit(values, { streamMode: ["values"], streamSubgraphs: true, streamResumable: true, ...options });
  return settled();
}

const say = (content) => ({ messages: [{ id: crypto.randomUUID(), type: "human", content }] });
const before = (message) => ({ checkpoint: hook.getMessagesMetadata(message).firstSeenState.parent_checkpoint });

createRoot(document.getElementById("root")).render(createElement(Chat));
await settled();
await submit(say(first));
shown.asked = hook.interrupt.value.action_requests;
shown.approved = await submit({}, { command: { resume: { decisions: [{ type: "approve" }] } } });
shown.askedAfter = hook.interrupt ?? null;
await submit(say(second));
shown.regenerated = await submit(undefined, before(hook.messages.at(-1)));
shown.edited = await submit(say("Edited"), before(hook.messages.at(-2)));
console.log(JSON.stringify(shown));
process.exit(0);
