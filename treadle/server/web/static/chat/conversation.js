// What a user can do in a thread. Each act is a run, with a key that makes it safe to send again.

import { api, newId, path, retrying } from "../api/client.js";
import { inBrowser, inTab } from "../base/saved.js";
import { checkpointOf } from "./branches.js";
import { STREAM_MODES } from "./events.js";
import { LiveThread } from "./live-thread.js";
import { textOf, turnsOf } from "./messages.js";

export class Conversation extends LiveThread {
  #me;
  #unsent = null;
  #posting = Promise.resolve();

  /** With no id, it is a new one, which the server hears of with its first run. */
  constructor(me, id) {
    super(id ?? newId(), !id);
    this.#me = me;
    this.set({ draft: inTab.get(this.#draftName) ?? "", sending: false, chosen: inBrowser.get("agent") });
  }

  /** The thread's own agent. Until it has one, the one that was last chosen, or else the first that can chat. */
  get agent() {
    const { agents } = this.#me;
    const named = (wanted) => agents.find(({ name }) => name === wanted);
    return named(this.state.graph) ?? named(this.state.chosen) ?? agents.find((each) => each.has_messages) ?? agents[0];
  }

  get mayChooseAgent() {
    return this.#me.agents.length > 1 && !this.state.graph;
  }

  choose(name) {
    inBrowser.set("agent", name);
    this.set({ chosen: name });
  }

  get busy() {
    return this.state.sending || this.state.running;
  }

  get #draftName() {
    return `draft:${this.#me.user_id}:${this.state.phase === "new" ? "" : this.id}`;
  }

  /** A message that is still in the queue is in no state that the server can show, so the tab keeps a copy. */
  async load() {
    await super.load();
    const { message, place } = JSON.parse(inTab.get(`queued:${this.id}`)) ?? {};
    const { messages } = this.state;
    if (message && this.awaits(message.id) && !messages.some(({ id }) => id === message.id)) {
      this.set({ messages: [...messages.slice(0, place), message], interrupts: [] });
    }
  }

  type(draft) {
    inTab.set(this.#draftName, draft);
    this.set({ draft });
  }

  async send() {
    const { draft, messages } = this.state;
    if (this.busy || !draft.trim()) return;
    const saved = this.#draftName; // it keeps the text until the server has it
    this.set({ draft: "" });
    try {
      await this.#say(draft.trim(), messages);
      inTab.set(saved, null);
      this.type(this.state.draft);
    } catch (error) {
      this.#giveBack(draft, error);
    }
  }

  /** Begins a branch on which `content` stands in place of `message`. */
  replace(message, content) {
    if (this.busy) throw refusal("ThreadBusyError");
    const { messages } = this.state;
    const earlier = messages.slice(
      0,
      messages.findIndex(({ id }) => id === message.id),
    );
    const find = async () => (await checkpointOf(this.id, message.id)) ?? Promise.reject(refusal("NoCheckpoint"));
    this.#say(content, earlier, find).catch((error) => {
      const edited = textOf({ content });
      if (edited !== textOf(message) && !this.state.draft) this.type(edited);
      this.#fail(error, () => {
        if (this.state.draft === edited) this.type("");
        this.replace(message, content);
      });
    });
  }

  regenerate() {
    const [first] = turnsOf(this.state.messages).at(-1) ?? [];
    if (!this.busy && first?.type === "human") this.replace(first, first.content);
  }

  /** Goes on with a turn that failed or was stopped. */
  retry() {
    if (this.busy) return;
    if (!this.state.unfinished) return this.regenerate();
    this.#start("runs", () => ({})).catch((error) => this.#fail(error, () => this.retry()));
  }

  /** The pending call as it would be with these arguments. Nothing is decided. */
  preview(id, args) {
    const body = { args, context: { timezone: timezone(this.#me) } };
    return api.post(path`threads/${this.id}/approvals/${id}/preview`, body);
  }

  /** Throws if the answer is refused. The call is then still pending, unless the answer came too late. */
  async answer(id, answer) {
    if (this.state.answered.includes(id)) return;
    this.set({ answered: [...this.state.answered, id], unconfirmed: [...this.state.unconfirmed, id] });
    try {
      await this.#start("runs", () => ({ command: { resume: { [id]: answer } }, metadata: { answers: id } }));
      await this.syncApprovals().catch(() => {}); // the run's end reads them again, and reports a failure
    } catch (error) {
      this.set({ answered: this.state.answered.filter((other) => other !== id) });
      if (error.status === 422 && !this.busy) await this.load(); // another tab may have answered it
      const lateAnswer = error.status === 422 ? refusal("LateAnswer", error.message) : error;
      if (!this.state.interrupts.some((interrupt) => interrupt.id === id)) this.set({ lateAnswer });
      throw error;
    } finally {
      this.set({ unconfirmed: this.state.unconfirmed.filter((other) => other !== id) });
    }
  }

  async call(name, args) {
    const body = async () => {
      const thread = { thread_id: this.id, title: name, if_exists: "do_nothing" };
      if (this.state.phase === "new") await api.post("threads", thread);
      return { name, args };
    };
    await this.#start("calls", body, { stale: true });
  }

  async stop() {
    await this.#posting.catch(() => {});
    await api.post("runs/cancel", { thread_id: this.id }).catch((error) => {
      if (error.status !== 404) this.#fail(error, () => this.stop()); // 404: it had just ended
    });
  }

  async #say(content, earlier, findCheckpoint) {
    const { messages, interrupts, unfinished } = this.state;
    // The same words keep their id, in case the last try was accepted and only its answer was lost.
    const again = this.#unsent?.message.content === content && this.#unsent.place === earlier.length;
    const message = again ? this.#unsent.message : { id: newId(), type: "human", content };
    this.#unsent = { message, place: earlier.length };
    inTab.set(`queued:${this.id}`, JSON.stringify(this.#unsent));
    this.anticipate([...earlier, message]);

    const body = async () => ({
      input: { messages: [message] },
      metadata: { message_id: message.id },
      checkpoint: await findCheckpoint?.(),
      if_not_exists: this.state.phase === "new" ? "create" : "reject",
    });
    const onEnd = () => {
      const { messages: stored, failure } = this.state;
      if (stored.some(({ id }) => id === message.id)) return;
      if (this.agent.from_graph && !sameMessages(stored, messages)) return; // the graph took it, and did not keep it
      if (failure) this.#giveBack(textOf(message), failure.error);
      else this.set({ messages: [...earlier, message] }); // stopped in the queue, and stored a little later
    };
    try {
      await this.#start("runs", body, { key: message.id, stale: unfinished || interrupts.length > 0, onEnd });
      this.#unsent = null;
    } catch (error) {
      if (!error.mayPass) this.#unsent = null;
      this.set({ messages, interrupts });
      throw error;
    }
  }

  async #start(route, makeBody, { key = newId(), ...following } = {}) {
    const post = async () => {
      const body = { ...(await makeBody()), ...this.#runOptions() };
      return api.post(`${this.url}/${route}`, body, { "Idempotency-Key": key });
    };
    this.set({ sending: true, failure: null, lateAnswer: null, ...(!this.state.running && { replies: [] }) });
    try {
      this.follow(await (this.#posting = retrying(post, { tries: 3 })), following);
    } finally {
      this.set({ sending: false });
    }
  }

  #runOptions() {
    const { name, from_graph: isFromGraph } = this.agent;
    const options = { stream_mode: STREAM_MODES, ...(!this.state.graph && { assistant_id: name }) };
    // Such a graph may answer from a subgraph, and its context has a schema of its own, with no place for a zone.
    if (isFromGraph) return { ...options, stream_subgraphs: true };
    return { ...options, context: { timezone: timezone(this.#me) } };
  }

  #giveBack(text, error) {
    this.type([text, this.state.draft].filter(Boolean).join("\n\n"));
    this.set({ failure: { error, unsent: true, retry: () => this.send() } });
  }

  #fail(error, retry) {
    this.set({ failure: { error, retry } });
  }
}

const sameMessages = (some, others) => JSON.stringify(some) === JSON.stringify(others);

/** Its name alone says what went wrong, in the page's language. */
const refusal = (name, detail) => Object.assign(new Error(detail), { name });

/** The browser's zone, unless the credentials name one. */
function timezone(me) {
  const { timeZone } = Intl.DateTimeFormat().resolvedOptions();
  return /^(Etc\/)?UTC$/.test(me.timezone) && /^(?!Etc\/Unknown)\w+\//.test(timeZone) ? timeZone : null;
}
