// Threads that have asked for a person, and those that one holds.

import { t } from "../../base/look.js";
import { html } from "../../base/view.js";
import { Queue } from "../queue.js";
import { Thread } from "../thread.js";
import { say } from "../words.js";

export const handoffs = {
  name: "handoffs",
  needs: "staff",
  route: "staff/handoffs",
  View: Queue,
  Item: ({ item, me, onDone }) => html`<${Thread} id=${item.thread_id} me=${me} onDone=${onDone} />`,
  rowOf: ({ thread_id, user_id, title, reason, requested_at, held_by }, me) => ({
    id: thread_id,
    title: user_id,
    about: reason || title || t("untitled"),
    at: requested_at,
    tag: held_by && (held_by === me?.user_id ? say("yours") : say("heldBy", { user: held_by })),
  }),
};
