// Each thread's address is in the fragment, so the page has one URL to resolve its paths against.

import { path } from "../api/client.js";
import { inTab } from "../base/saved.js";
import { useLayoutEffect, useState } from "../base/view.js";
import { Conversation } from "../chat/conversation.js";
import { keepCurrent } from "../chat/keep-current.js";

export const addressOf = (threadId) => path`#/threads/${threadId}`;

function threadInAddress() {
  const id = location.hash.match(/^#\/threads\/(.+)/)?.[1];
  try {
    return id && decodeURIComponent(id);
  } catch {
    return id;
  }
}

/** The conversation that the address names. A new one gets its address when its first run is accepted. */
export function useConversation(me) {
  const [conversation, setConversation] = useState(() => new Conversation(me, threadInAddress()));

  useLayoutEffect(() => {
    const onAddress = () => setConversation(new Conversation(me, threadInAddress()));
    addEventListener("hashchange", onAddress);
    return () => removeEventListener("hashchange", onAddress);
  }, []);

  useLayoutEffect(() => {
    const remember = () => inTab.set(`address:${me.user_id}`, location.hash); // the bubble comes back to it
    remember();
    conversation.open();
    const unsubscribe = conversation.subscribe(({ phase }) => {
      if (phase !== "ready" || threadInAddress()) return;
      history.replaceState(null, "", addressOf(conversation.id));
      remember();
    });
    const stopListening = keepCurrent(conversation);
    return () => {
      stopListening();
      unsubscribe();
      conversation.close();
    };
  }, [conversation]);

  return conversation;
}

/** Follows a link to a chat without adding an entry to the history. */
export function followInPlace(event) {
  const link = event.target.closest("a[href^='#']");
  if (!link || event.defaultPrevented || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  if (link.hash !== location.hash) location.replace(link.hash);
}
