// Deliveries that keep failing.

import { api, path } from "../../api/client.js";
import { moment } from "../../base/format.js";
import { visible } from "../../base/json.js";
import { useAction } from "../../base/requests.js";
import { html } from "../../base/view.js";
import { Problem } from "../../widgets/problem.js";
import { Action, useFocusKept } from "../actions.js";
import { Facts, Warning } from "../parts.js";
import { Queue } from "../queue.js";
import { say, timeSince } from "../words.js";

export const webhooks = {
  name: "webhooks",
  needs: "webhooks",
  route: "desk/webhooks",
  View: Queue,
  Item: Delivery,
  rowOf: ({ id, event, host, created_at, next_attempt_at }) => ({
    id: String(id),
    title: event,
    about: host,
    at: created_at,
    tag: !next_attempt_at && say("givenUp"),
  }),
};

function Delivery({ item, latest, onDone }) {
  const { run, busy, error } = useAction();
  const hasEnded = !latest && !busy;
  const card = useFocusKept(hasEnded);
  const { event, host, attempts, last_error, created_at, next_attempt_at } = latest ?? item;

  const sendAgain = () =>
    run(async () => {
      await api.post(path`desk/webhooks/${item.id}/retry`);
      onDone(say("done.resend", { event }));
    });

  const facts = [
    [say("createdAt"), say("momentAndWait", { when: moment(created_at), wait: timeSince(created_at) })],
    [say("attempts"), String(attempts)],
    [say("nextAttempt"), next_attempt_at ? moment(next_attempt_at) : say("givenUp")],
  ];
  return html`
    <div class="sheet stack">
      <div ref=${card} class="call">
        <div class="call-head">
          <h2 class="call-name">${visible(event)}</h2>
          <bdi class="clipped muted">${visible(host)}</bdi>
        </div>
        <div class="call-body approval">
          ${last_error && html`<p class="call-error" lang="en">${visible(last_error)}</p>`}
          ${
            hasEnded
              ? html`<${Warning} title=${say("notFailing")} />`
              : html`<div class="buttons">
                  <${Action} shortcut="S" icon="refresh-cw" label=${say("sendAgain")} disabled=${busy} onAct=${sendAgain} />
                </div>`
          }
          <${Problem} error=${error} />
        </div>
      </div>
      <${Facts} facts=${facts} />
    </div>
  `;
}
