// The user's rating of an answer, and their comment on it.

import { api, insisting, path } from "../api/client.js";
import { t } from "../base/look.js";
import { useFetched } from "../base/requests.js";
import { Store, useField } from "../base/store.js";
import { html, singleClick, useMemo, useState } from "../base/view.js";
import { IconButton } from "../widgets/icon.js";
import { InlineEditor, useEditing } from "../widgets/inline-editor.js";
import { Problem } from "../widgets/problem.js";

const COMMENT_CHARS = 2000;

/** A message's id is any text, so it is not a field's name as it stands. */
const fieldOf = (messageId) => `of ${messageId}`;

/** A thread's ratings as the server has them. Requests go one at a time, so they take effect in the user's order. */
class Ratings extends Store {
  #url;
  #last = Promise.resolve();

  constructor(threadId) {
    super({});
    this.#url = path`threads/${threadId}/feedback`;
  }

  load() {
    return this.#inTurn(async () => {
      const all = await insisting((signal) => api.get(this.#url, undefined, {}, signal), { tries: 1 });
      const none = Object.keys(this.state).map((field) => [field, undefined]);
      this.set(Object.fromEntries([...none, ...all.map((rating) => [fieldOf(rating.message_id), rating])]));
    });
  }

  /** `decide` is given the answer's rating, and gives its new `score` and `comment`, or nothing to take it back. */
  change(messageId, decide) {
    return this.#inTurn(async () => {
      const wanted = decide(this.state[fieldOf(messageId)]);
      const send = (signal) =>
        wanted
          ? api.post(this.#url, { message_id: messageId, ...wanted }, {}, signal)
          : api.delete(this.#url + path`/${messageId}`, undefined, {}, signal);
      this.set({ [fieldOf(messageId)]: await insisting(send, { tries: 3 }) });
    });
  }

  #inTurn(act) {
    const done = this.#last.then(act);
    this.#last = done.catch(() => {});
    return done;
  }
}

/** Null for a conversation that the server does not have, such as the tour. */
export function useRatings(conversation, { phase }) {
  const ratings = useMemo(() => (conversation.isReadOnly ? null : new Ratings(conversation.id)), [conversation]);
  const mayHaveSome = phase === "ready" && !conversation.wasNew;
  useFetched(async () => mayHaveSome && ratings?.load(), [ratings, mayHaveSome]);
  return ratings;
}

/** Pressing the chosen thumb again takes the rating back. Pressing the other keeps the comment. */
export function Rating({ messageId, ratings }) {
  const rating = useField(ratings, fieldOf(messageId));
  const [error, setError] = useState();
  const { editing, opener, open, close } = useEditing();

  function choose(score) {
    const isChosen = rating?.score === score;
    const decide = (stored) => (isChosen ? null : { score, comment: stored?.comment });
    setError(null);
    if (isChosen) close();
    ratings.change(messageId, decide).catch(setError);
  }
  const thumb = (score, icon, label) => html`
    <${IconButton} icon=${icon} label=${t(label)} aria-pressed=${rating?.score === score} onClick=${singleClick(() => choose(score))} />
  `;
  const onSave = (comment) => ratings.change(messageId, (stored) => stored && { score: stored.score, comment });

  return html`
    ${thumb(1, "thumbs-up", "goodAnswer")}
    ${thumb(-1, "thumbs-down", "badAnswer")}
    <div class="rating">
      ${
        rating &&
        editing &&
        html`<${InlineEditor} label=${t("ratingComment")} initial=${rating.comment} maxLength=${COMMENT_CHARS} mayBeEmpty
          onSave=${onSave} onClose=${close} />`
      }
      ${rating?.comment && !editing && html`<p class="rating-comment muted" dir="auto">${rating.comment}</p>`}
      ${
        rating &&
        html`
        <p class="rating-note">
          <button ref=${opener} type="button" class="button" hidden=${editing} onClick=${open}>
            ${t(rating.comment ? "editComment" : "addComment")}
          </button>
          <span class="hint">${t("staffReadRatings")}</span>
        </p>
      `
      }
      <${Problem} error=${error} />
    </div>
  `;
}
