// Each thread's address is in the fragment, so the page has one URL to resolve its paths against.

import { path } from "../api/client.js";
import { useLayoutEffect, useState } from "../base/view.js";
import { Conversation } from "../chat/conversation.js";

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
    conversation.open();
    const unsubscribe = conversation.subscribe(({ phase }) => {
      if (phase === "ready" && !threadInAddress()) history.replaceState(null, "", addressOf(conversation.id));
    });
    // Another tab, or the terminal, may have gone on with it meanwhile.
    const onReturn = () => {
      const { phase, failure } = conversation.state;
      if (!document.hidden && phase === "ready" && !failure && !conversation.busy) conversation.load();
    };
    document.addEventListener("visibilitychange", onReturn);
    return () => {
      document.removeEventListener("visibilitychange", onReturn);
      unsubscribe();
      conversation.close();
    };
  }, [conversation]);

  return conversation;
}
