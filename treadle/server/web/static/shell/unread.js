// Which of the user's threads have something that they have not seen. The server keeps that, for all their devices.

import { api, path } from "../api/client.js";
import { audience, frame } from "../base/audience.js";
import { useFetched } from "../base/requests.js";
import { useField } from "../base/store.js";
import { useEffect } from "../base/view.js";

const POLL_MS = 10_000;

/** The time of each such thread's latest news, by its id. The open thread is marked as read while it is in view. */
export function useUnread(conversation) {
  const isShown = useField(frame, "isShown");
  const isReady = useField(conversation, "phase") === "ready";
  const updates = useField(conversation, "updates");
  const runsFromElsewhere = useField(conversation, "runsFromElsewhere");

  async function fetchUnread() {
    const unread = new Map((await api.get("unread")).map(({ thread_id: id, at }) => [id, at]));
    const at = unread.get(conversation.id);
    const isInView = frame.state.isShown && !document.hidden && conversation.state.phase === "ready";
    if (at && isInView) {
      await api.post(path`threads/${conversation.id}/read`, { at });
      unread.delete(conversation.id);
    }
    return unread;
  }
  const hasOpened = isReady && !conversation.wasNew;
  const inputs = [conversation, hasOpened, isShown, updates.length, runsFromElsewhere];
  const { data: unread = new Map(), reload } = useFetched(fetchUnread, inputs);

  useEffect(() => {
    const refresh = () => document.hidden || reload();
    const timer = setInterval(refresh, POLL_MS);
    document.addEventListener("visibilitychange", refresh);
    return () => {
      clearInterval(timer);
      document.removeEventListener("visibilitychange", refresh);
    };
  }, [conversation]);

  useEffect(() => void audience.showUnread?.(unread.size > 0), [unread.size > 0]);
  return unread;
}
