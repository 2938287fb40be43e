import { api, path } from "../api/client.js";

/** The checkpoint at which a message came in, if the thread has it. A run from there takes that message's place. */
export async function checkpointOf(threadId, messageId, signal) {
  const history = (query) =>
    api.post(path`threads/${threadId}/history`, { select: ["checkpoint", "tasks"], ...query }, {}, signal);

  // The server rebuilds a whole state for each entry, so this page labels its own runs, and asks for just one.
  const [labelled] = await history({ metadata: { source: "input", message_id: messageId }, limit: 1 });
  if (labelled) return labelled.checkpoint;

  const brought = ({ tasks }) => tasks.some(({ result }) => result?.messages?.some(({ id }) => id === messageId));
  for (let before, limit = 2; ; limit = Math.min(limit * 2, 32)) {
    const page = await history({ metadata: { source: "input" }, before, limit });
    const found = page.find(brought);
    if (found || page.length < limit) return found?.checkpoint;
    before = page.at(-1).checkpoint;
  }
}
