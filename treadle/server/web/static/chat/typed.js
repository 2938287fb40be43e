// What the user has typed in a thread and the server may not have. The tab keeps it through a reload.

import { inTab } from "../base/saved.js";

const nameOf = (kind, me, threadId) => `${kind}:${me.user_id}:${threadId ?? ""}`;

/** The `draft`, its `files`, and the `unsent` message of which no answer has come. A new chat has no `threadId`. */
export function readTyped(me, threadId) {
  const draft = inTab.get(nameOf("draft", me, threadId)) ?? "";
  const files = JSON.parse(inTab.get(nameOf("files", me, threadId))) ?? [];
  return { draft, files, unsent: JSON.parse(inTab.get(nameOf("unsent", me, threadId))) };
}

export function keepTyped(me, threadId, { draft, files, unsent }) {
  inTab.set(nameOf("files", me, threadId), files?.length && JSON.stringify(files));
  inTab.set(nameOf("draft", me, threadId), draft);
  inTab.set(nameOf("unsent", me, threadId), unsent && JSON.stringify(unsent));
}

/** A draft with the text of a message that was not sent put before it. */
export const withText = (draft, text) => [text, draft].filter(Boolean).join("\n\n");

/** The reverse. If the user has changed that text since, it is theirs, and stays. */
export function withoutText(draft, text) {
  if (draft.trim() === text) return "";
  return draft.startsWith(`${text}\n\n`) ? draft.slice(text.length + 2) : draft;
}
