// What a user can do in a thread. Each act is a run, with a key that makes it safe to send again.
// It names the checkpoint that the page shows, so that the server refuses it if the thread has gone on elsewhere.
// A message or a call is then sent again if it was only an update that moved the thread.

import { api, insisting, newId, path } from "../api/client.js";
import { checkSignedIn } from "../api/session.js";
import { audience } from "../base/audience.js";
import { inBrowser, inTab } from "../base/saved.js";
import { checkpointOf } from "./branches.js";
import { STREAM_MODES } from "./events.js";
import { LiveThread } from "./live-thread.js";
import { contentOf, textOf, turnsOf } from "./messages.js";
import { watchQuestions } from "./settling.js";
import { Tray } from "./tray.js";
import { keepTyped, readTyped, withoutText, withText } from "./typed.js";
import { isHeld } from "./updates.js";

const STOP_GRACE_MS = 1500; // a request that is answered this soon after Stop gives a run, which is then cancelled
const FINAL_REFUSALS = [404, 409, 412, 413, 422]; // after any other failure, an earlier try may have been accepted

export class Conversation extends LiveThread {
  #me;
  #keptUnder;
  /** The message that may or may not have arrived: its `request`, its `text` and `files`, and if those are `inBox`. */
  #unsent;
  #stopKeepingFiles;
  #left; // once it is closed, what the tab kept of it
  #posting = Promise.resolve();
  #giveUp = new AbortController();

  /** With no id, it is a new one, which the server hears of with its first run. */
  constructor(me, id) {
    const { draft, files, unsent } = readTyped(me, id);
    super(id ?? unsent?.threadId ?? newId(), !id);
    this.#me = me;
    this.#keptUnder = id ?? null;
    this.#unsent = unsent;
    this.set({ draft, sending: false, outdated: null, chosen: audience.bubble.agent ?? inBrowser.get("agent") });
    watchQuestions(this);
    this.tray = new Tray(me, files);
    this.#stopKeepingFiles = this.tray.subscribe(() => this.#keep());
    if (unsent && !unsent.inBox) this.#giveBack(unsent);
  }

  close() {
    super.close();
    this.#stopKeepingFiles();
    this.tray.close();
    this.#left = readTyped(this.#me, this.#keptUnder);
  }

  /** The thread's own agent. Until it has one, the one that was last chosen, or else the first that can chat. */
  get agent() {
    const { agents } = this.#me;
    const named = (wanted) => agents.find(({ name }) => name === wanted);
    return named(this.state.graph) ?? named(this.state.chosen) ?? agents.find((each) => each.has_messages) ?? agents[0];
  }

  get mayChooseAgent() {
    return !audience.isCustomer && this.#me.agents.length > 1 && !this.state.graph;
  }

  choose(name) {
    inBrowser.set("agent", name);
    this.set({ chosen: name });
  }

  get busy() {
    return this.state.sending || this.state.running;
  }

  get takesMessage() {
    return !this.state.sending && this.runsInBackground;
  }

  /** Reads the thread. A new one may exist after all, if the answer to its first message was lost. */
  open() {
    if (this.state.phase === "loading") this.load();
    else if (this.#unsent) this.#catchUp();
  }

  async load() {
    await super.load();
    if (this.#unsent?.inBox && this.hasAccepted(this.#unsent.message.id)) {
      const { text, files = [] } = this.#unsent;
      this.#unsent = null;
      this.tray.takeOut(files);
      this.type(withoutText(this.state.draft, text));
    }
    // A message that is still in the queue is in no state that the server can show, so the tab keeps a copy.
    const { message, place, isQueued } = JSON.parse(inTab.get(`queued:${this.id}`)) ?? {};
    const { messages } = this.state;
    if (!message || !this.awaits(message.id) || this.hasStored(message.id)) return;
    if (isQueued) this.#enqueue(message);
    else this.set({ messages: [...messages.slice(0, place), message], interrupts: [] });
  }

  type(draft) {
    this.set({ draft });
    this.#keep();
  }

  /** For text whose editor has gone from the page, as when the thread took another branch elsewhere. */
  rescue(text) {
    this.type(withText(this.state.draft, text));
  }

  /** For a thread that is gone. */
  moveDraftToNewChat() {
    const { draft, files, unsent } = readTyped(this.#me, null);
    keepTyped(this.#me, null, { draft: withText(draft, this.state.draft), files: [...this.tray.toKeep, ...files], unsent });
    this.tray.set({ files: [] });
    this.#unsent = null;
    this.type("");
  }

  async send() {
    const { draft, version } = this.state;
    const typed = { text: draft.trim(), files: this.tray.blocks };
    if (!this.takesMessage || !this.tray.isReady || !(typed.text || typed.files.length)) return;
    this.set({ draft: "" });
    this.tray.takeOut(typed.files);
    const find = version ? () => ({ checkpoint_id: version.checkpointId }) : undefined;
    const saying = this.#say(contentOf(typed.text, typed.files), this.shownMessages, typed, find);
    await saying.catch((error) => this.#fail(error, () => this.send(), typed));
  }

  /** Begins a branch on which `content` stands in place of `message`. */
  replace(message, content) {
    if (isHeld(this.state)) throw refusal("Held");
    if (this.busy) throw refusal("ThreadBusyError");
    const messages = this.shownMessages;
    const earlier = messages.slice(
      0,
      messages.findIndex(({ id }) => id === message.id),
    );
    const find = async (signal) =>
      (await checkpointOf(this.id, message.id, signal)) ?? Promise.reject(refusal("NoCheckpoint"));
    const edited = textOf({ content }) === textOf(message) ? "" : textOf({ content });
    const retry = () => {
      if (this.busy || isHeld(this.state)) return;
      if (edited) this.set({ draft: withoutText(this.state.draft, edited) });
      this.replace(message, content);
    };
    const typed = { text: edited };
    this.#say(content, earlier, typed, find).catch((error) => this.#fail(error, retry, typed));
  }

  regenerate() {
    const [first] = turnsOf(this.shownMessages).at(-1) ?? [];
    if (!this.busy && !isHeld(this.state) && first?.type === "human") this.replace(first, first.content);
  }

  /** Goes on with a turn that failed or was stopped. */
  retry() {
    if (this.busy) return;
    if (!this.state.unfinished) return this.regenerate();
    const request = { ...this.#runOptions(), ...this.#expectation() };
    this.#start("runs", () => request).catch((error) => this.#fail(error, () => this.retry()));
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
    const request = { command: { resume: { [id]: answer } }, metadata: { answers: id }, ...this.#runOptions() };
    try {
      await this.#start("runs", () => request);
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
    const request = { name, args, ...this.#runOptions(), ...(!this.busy && this.#expectation()) };
    const seen = this.#seen();
    const prepare = async (signal) => {
      const thread = { thread_id: this.id, title: name, if_exists: "do_nothing" };
      if (this.state.phase === "new") await api.post("threads", thread, {}, signal);
      return request;
    };
    const mayResend = () => this.#dropExpectation(request, seen);
    await this.#start("calls", prepare, { stale: true, mayResend });
  }

  async stop() {
    if (this.state.sending && !(await this.#stopSending())) return;
    const cancel = async (signal) => api.post("runs/cancel", await this.#runsToStop(signal), {}, signal);
    // One try only, since a later one could reach a turn that has begun since.
    await insisting(cancel, { tries: 1 }).catch((error) => {
      if (error.status !== 404) this.#fail(error, () => this.stop()); // 404: it had just ended
    });
  }

  /** A run that waits for its time is no part of what is being stopped. */
  async #runsToStop(signal) {
    const runs = await api.get(`${this.url}/runs?limit=50`, undefined, {}, signal);
    const due = runs.filter((run) => !run.is_delayed).map((run) => run.run_id);
    return { thread_id: this.id, ...(due.length < runs.length && { run_ids: due }) };
  }

  /** Ends the wait for the server's answer, and says whether there is a run to cancel. */
  async #stopSending() {
    const posting = this.#posting;
    const giveUp = this.#giveUp;
    const timer = setTimeout(() => giveUp.abort(refusal("SendStopped")), STOP_GRACE_MS);
    await posting.catch(() => {});
    clearTimeout(timer);
    if (giveUp.signal.aborted && !this.state.running) await this.#catchUp(); // it may have arrived
    return this.state.running && posting === this.#posting;
  }

  /** Reads the thread once the server can be reached, unless the user has acted again by then. */
  async #catchUp() {
    if ((await this.exists()) && !this.busy) await this.load();
  }

  /** `typed` has the `text` and `files` that the user gave for it, which go back to the box if it is not sent. */
  async #say(content, earlier, typed, findCheckpoint) {
    const { messages, interrupts, unfinished, phase, version, updates, running } = this.state;
    const seen = this.#seen();
    // Only the server knows where a message goes among updates and the agent's replies to them.
    const isQueued = !findCheckpoint && (running || updates.length > 0);
    // The same words are the same request, in case the last try was accepted and only its answer was lost.
    const place = earlier.length;
    const after = earlier.at(-1)?.id;
    const again = this.#unsent && this.#unsent.after === after && isSame(this.#unsent.message.content, content);
    const last = again ? this.#unsent : { message: { id: newId(), type: "human", content } };
    const unsent = { ...last, ...typed, threadId: this.id, after, inBox: false };
    const { message } = unsent;
    this.#unsent = unsent;
    this.#keep();
    inTab.set(`queued:${this.id}`, JSON.stringify({ message, place, isQueued }));
    if (isQueued) this.#enqueue(message);
    else this.anticipate([...earlier, message]);

    const request = {
      input: { messages: [message] },
      metadata: { message_id: message.id },
      if_not_exists: phase === "new" ? "create" : "reject",
      ...this.#runOptions(),
      ...this.#expectation(),
    };
    const prepare = async (signal) => {
      unsent.request ??= { ...request, checkpoint: await findCheckpoint?.(signal) };
      this.#keep();
      return unsent.request;
    };
    const onEnd = () => {
      const { messages: stored, failure } = this.state;
      this.#dequeue(message);
      if (this.hasStored(message.id)) return;
      if (this.agent.from_graph && !isSame(stored, messages)) return; // the graph took it, and did not keep it
      if (failure) this.#fail(failure.error, () => this.send(), { ...typed, text: textOf(message) });
      else this.set({ messages: [...(isQueued ? stored : earlier), message] }); // stopped in the queue, and stored later
    };
    const stale = isQueued || unfinished || interrupts.length > 0 || updates.length > 0;
    const mayResend = () => !findCheckpoint && this.#dropExpectation(unsent.request, seen);
    try {
      await this.#start("runs", prepare, { key: message.id, stale, onEnd, mayResend });
      this.#unsent = null;
      this.#keep();
    } catch (error) {
      if (FINAL_REFUSALS.includes(error.status)) this.#unsent = null;
      if (isQueued) this.#dequeue(message);
      else this.set({ messages, interrupts, version });
      throw error;
    }
  }

  #enqueue(message) {
    this.set({ queued: [...this.state.queued.filter(({ id }) => id !== message.id), message] });
  }

  #dequeue(message) {
    this.set({ queued: this.state.queued.filter(({ id }) => id !== message.id) });
  }

  #seen() {
    return { runIds: this.knownRuns, messages: [...this.state.messages, ...this.state.queued] };
  }

  /** Lets a request that was refused as outdated go without its checkpoint, if the user has missed only updates. */
  async #dropExpectation(request, seen) {
    if (!(await this.hasOnlyBeenUpdated(seen))) return false;
    delete request.expected_checkpoint_id;
    return true;
  }

  /** `prepare` gives the request's body, which must be the same each time, unless `mayResend` has changed it. */
  async #start(route, prepare, { key = newId(), mayResend, ...following } = {}) {
    const send = async (signal) => {
      checkSignedIn(this.#me);
      return api.post(`${this.url}/${route}`, await prepare(signal), { "Idempotency-Key": key }, signal);
    };
    const post = (signal) =>
      send(signal).catch(async (error) => {
        if (error.status !== 412 || !(await mayResend?.())) throw error;
        following.stale = true;
        return send(signal);
      });
    if (this.#giveUp.signal.aborted) this.#giveUp = new AbortController();
    const options = { tries: 3, signal: this.#giveUp.signal, onWait: () => this.set({ offline: true }) };
    this.set({ sending: true, failure: null, lateAnswer: null, outdated: null });
    if (!this.state.running) this.set({ replies: [] });
    try {
      this.follow(await (this.#posting = insisting(post, options)), following);
    } catch (error) {
      if (error.status === 409) await this.#refuseIfHeld();
      if (error.status !== 412) throw error;
      this.load();
      throw Object.assign(refusal("Outdated"), { status: 412 }); // the server's words are for a programmer
    } finally {
      this.set({ sending: false, offline: false });
    }
  }

  /** Staff may have taken the thread a moment ago. The server's words for that are English. */
  async #refuseIfHeld() {
    await this.readUpdates();
    if (isHeld(this.state)) throw Object.assign(refusal("Held"), { status: 409 });
  }

  #expectation() {
    return { expected_checkpoint_id: this.state.checkpointId };
  }

  #runOptions() {
    const { name, from_graph: isFromGraph } = this.agent;
    const options = { stream_mode: STREAM_MODES, ...(!this.state.graph && { assistant_id: name }) };
    // Such a graph may answer from a subgraph, and its context has a schema of its own, with no place for a zone.
    if (isFromGraph) return { ...options, stream_subgraphs: true };
    return { ...options, context: { timezone: timezone(this.#me) } };
  }

  /** A new thread's words move to its own place once the server has it. */
  #keep() {
    // A send can end after the user has left the chat, come back and typed more.
    if (this.#left && !isSame(this.#left, readTyped(this.#me, this.#keptUnder))) return;
    const threadId = this.state.phase === "new" ? null : this.id;
    if (threadId !== this.#keptUnder) keepTyped(this.#me, this.#keptUnder, {});
    this.#keptUnder = threadId;
    keepTyped(this.#me, threadId, { draft: this.state.draft, files: this.tray.toKeep, unsent: this.#unsent });
    this.#left &&= readTyped(this.#me, threadId);
  }

  #giveBack({ text, files = [] }) {
    if (this.#unsent) this.#unsent.inBox = true;
    this.tray.putBack(files);
    this.type(withText(this.state.draft, text));
  }

  /** `typed` is given for a message that was not sent. It is empty if the user typed nothing, as to regenerate. */
  async #fail(error, retry, typed) {
    if (typed) this.#giveBack(typed);
    const failure = { error, unsent: Boolean(typed?.text || typed?.files?.length) };
    // What was meant for an older state is not offered again: the user looks at the new one first.
    if (error.status === 412) return this.set({ outdated: failure });
    this.set({ failure: { ...failure, retry } });
    const mayBeDeleted = error.status === 404 && this.state.phase === "ready";
    if (mayBeDeleted && (await this.exists()) === false) this.set({ phase: "missing" });
  }
}

const isSame = (some, other) => JSON.stringify(some) === JSON.stringify(other);

/** Its name alone says what went wrong, in the page's language. */
const refusal = (name, detail) => Object.assign(new Error(detail), { name });

/** The browser's zone, unless the credentials name one. */
function timezone(me) {
  const { timeZone } = Intl.DateTimeFormat().resolvedOptions();
  return /^(Etc\/)?UTC$/.test(me.timezone) && /^(?!Etc\/Unknown)\w+\//.test(timeZone) ? timeZone : null;
}
