// What `/demo` plays: a script, drawn by the chat's own parts. It sends nothing to the server.

import { sleep } from "../api/client.js";
import { t } from "../base/look.js";
import { Store, useStore } from "../base/store.js";
import { html, useLayoutEffect, useState } from "../base/view.js";
import { Icon } from "../widgets/icon.js";
import { Transcript } from "./transcript.js";

const PAUSE_MS = 350;
const INVOICES = 4;

/** It stands in for a `Conversation`, as far as the transcript needs one. */
class Script extends Store {
  agent = {};
  isReadOnly = true;
  #count = 0;
  #onAnswer;

  constructor() {
    const lists = { messages: [], replies: [], interrupts: [], answered: [], unconfirmed: [], next: [], updates: [], queued: [] };
    super({ ...lists, approvals: {}, callOutcomes: {}, progress: {}, running: true });
  }

  get busy() {
    return this.state.running;
  }

  async answer(_, { decisions: [decision] }) {
    this.#onAnswer(decision);
  }

  async play() {
    await this.#say("human", t("tour.askSum"));
    await this.#finish(await this.#call("calculate", { expression: "15 * 8" }), "120");
    await this.#say("ai", "15 × 8 = **120**");

    await this.#say("human", t("tour.askInvoices"));
    const checking = await this.#call("check_invoices", { count: INVOICES });
    for (let done = 1; done <= INVOICES; done++) {
      await this.#show({ progress: { [checking]: { message: t("tour.checking"), done, total: INVOICES } } });
    }
    await this.#finish(checking, t("tour.addUp"));
    await this.#say("ai", t("tour.addUp"));

    await this.#say("human", t("tour.askRefund"));
    const args = { order: "42", amount: 19.9 };
    const refund = await this.#call("refund", args);
    const isApproved = (await this.#ask(refund, { name: "refund", args, description: t("tour.preview") })) === "approve";
    const outcome = t(isApproved ? "tour.refunded" : "tour.notRefunded");
    await this.#finish(refund, outcome, isApproved ? {} : { outcome: "rejected" });
    await this.#say("ai", `${outcome} ${t("tour.end")}`);
    this.set({ running: false });
  }

  async #show(changes) {
    this.set(changes);
    await sleep(PAUSE_MS);
  }

  #say(type, content, more) {
    return this.#show({ messages: [...this.state.messages, { id: `tour-${++this.#count}`, type, content, ...more }] });
  }

  async #call(name, args) {
    const id = `call-${this.#count}`;
    await this.#say("ai", "", { tool_calls: [{ id, name, args }] });
    return id;
  }

  #finish(callId, content, metadata = {}) {
    return this.#say("tool", content, { tool_call_id: callId, response_metadata: metadata });
  }

  async #ask(callId, action) {
    const value = { call_id: callId, action_requests: [action], review_configs: [{ allowed_decisions: ["approve", "reject"] }] };
    this.set({ interrupts: [{ id: "tour-approval", value }], running: false });
    const { type } = await new Promise((resolve) => (this.#onAnswer = resolve));
    await this.#show({ interrupts: [], running: true });
    return type;
  }
}

export function Tour({ onLeave }) {
  const [script] = useState(() => new Script());
  const state = useStore(script);
  useLayoutEffect(() => void script.play(), []);
  return html`
    <${Transcript} conversation=${script} state=${state} />
    <div class="column composer">
      <div class="callout" role="note">
        <${Icon} name="info" />
        <p>${t("tour.about")}</p>
        <button type="button" class="button" onClick=${onLeave}>${t("tour.leave")}</button>
      </div>
    </div>
  `;
}
