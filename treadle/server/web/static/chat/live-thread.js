// A thread as it stands on the server, kept up to date by following its runs.

import { api, insisting, path } from "../api/client.js";
import { followRun } from "../api/stream.js";
import { Store } from "../base/store.js";
import { afterEvent } from "./events.js";
import { countWaitingTasks, messagesOf, reconciled, ungrouped } from "./messages.js";
import { isHeld, withUpdates } from "./updates.js";

export class LiveThread extends Store {
  #closing = new AbortController();
  #runs = [];
  #anticipated = 0;
  #approvalReads = 0;
  #shownRead = 0; // the read of the state that the page shows
  #lastUpdateRead = 0; // the stream may skip some, so only a read says that none is missing below this number
  #knownRuns = new Set();
  #brought = new Set(); // the ids of the messages that its recent runs came with

  constructor(id, isNew) {
    super({
      phase: isNew ? "new" : "loading", // then "ready", or "missing"
      title: "",
      messages: [],
      checkpointId: "", // the latest, when its state was last read
      graph: null, // the name of its agent, once it has one
      values: null, // its state, if that has no messages
      replies: [], // those that are streaming, or were cut off
      updates: [], // all that have reached it from outside the user's turns
      lastEntered: 0, // the number of the last one that its state has had
      queued: [], // the user's messages that have been sent, and go after those updates
      interrupts: [],
      answered: [], // ids of the interrupts whose answers are on their way
      unconfirmed: [], // those of them that the server is not yet known to have recorded
      settling: false, // the cards have just moved, so a press may have been meant for another
      carriedOut: null, // the one that the current run acts on, while the rest wait their turn
      approvals: {}, // what the server has recorded of the approvals of calls that have no result, by interrupt id
      lateAnswer: null, // why an answer was refused, if its question has left the page
      callOutcomes: {}, // what the ledger knows of the calls that have no result, by call id
      progress: {},
      running: false,
      unfinished: false, // the last turn stopped short, and can go on
      next: [], // the nodes that it would go on with
      offline: false,
      unheard: false, // the stream that tells of changes made elsewhere is down
      version: null, // the `checkpointId`, `messages` and `callOutcomes` of an earlier branch, while that is shown
      failure: null,
      revision: 0, // counts the runs that have begun or ended, after which other views may be out of date
      runsFromElsewhere: 0, // counts those that have ended, and that this page did not begin
    });
    this.id = id;
    this.wasNew = isNew;
    this.url = path`threads/${id}`;
  }

  close() {
    this.#closing.abort();
  }

  async load() {
    const anticipated = this.#anticipated;
    try {
      // The runs first: one that ends meanwhile is only replayed, where the other order would miss its end.
      const runs = await this.#readRuns();
      if (anticipated !== this.#anticipated) return; // the server refuses that message if the page was behind
      const hasMissedRun = this.state.phase === "ready" && runs.some((run) => !this.knowsRun(run.run_id));
      for (const run of runs) this.#knownRuns.add(run.run_id);
      this.#brought = new Set(runs.map((run) => run.metadata.message_id));
      const [{ next, metadata }] = await Promise.all([this.sync(), this.#readDetails()]);
      const open = runs.filter(({ status }) => status === "pending" || status === "running").reverse();
      const failed = runs[0]?.error && (next.length || metadata.run_id === runs[0].run_id);
      // This window may have answered since the runs were read.
      const isOnItsWay = (id) => this.state.unconfirmed.includes(id) || this.#runs.some(({ run }) => run.metadata.answers === id);
      this.set({
        phase: "ready",
        failure: failed ? failureOf(runs[0].error) : null,
        answered: [...open.map((run) => run.metadata.answers).filter(Boolean), ...this.state.answered.filter(isOnItsWay)],
      });
      const onEnd = () => this.set({ runsFromElsewhere: this.state.runsFromElsewhere + 1 });
      for (const run of open) this.follow(run, { stale: true, onEnd });
      if (hasMissedRun) onEnd();
    } catch (error) {
      if (error.status === 404) this.set({ phase: "missing" });
      else this.set({ phase: "ready", failure: { error, retry: () => this.load() } });
    }
  }

  /** Waits for the server, and says whether it has the thread. If it refuses to say, the answer is undefined. */
  exists() {
    return this.#read(`${this.url}/runs?limit=1`).then(
      () => true,
      (error) => (error.status === 404 ? false : undefined),
    );
  }

  knowsRun(runId) {
    return this.#knownRuns.has(runId);
  }

  get knownRuns() {
    return new Set(this.#knownRuns);
  }

  /** Whether its open runs are only of the kind that a new message can wait behind. */
  get runsInBackground() {
    return isHeld(this.state) || this.#runs.every(({ run }) => isServersOwn(run));
  }

  hear(updates) {
    this.set({ updates: withUpdates(this.state.updates, updates) });
  }

  async readUpdates() {
    const url = `${this.url}/updates?after=${this.#lastUpdateRead}`;
    // A process of an earlier release has no such route.
    const updates = await this.#read(url).catch((error) => (error.status === 404 ? [] : Promise.reject(error)));
    this.#lastUpdateRead = Math.max(this.#lastUpdateRead, updates.at(-1)?.number ?? 0);
    this.hear(updates);
  }

  /** Whether updates, and the agent's work on them, are all that has happened since the page knew these. */
  async hasOnlyBeenUpdated({ runIds, messages }) {
    const [runs] = await Promise.all([this.#readRuns(), this.readUpdates()]);
    if (!this.state.updates.length && !runs.some(isServersOwn)) return false;
    if (!runs.every((run) => runIds.has(run.run_id) || isServersOwn(run))) return false;
    // A turn that a program takes through the library makes no run.
    const { values } = await this.#read(`${this.url}/state?select=values`);
    const seen = new Set([...messages.map(({ id }) => id), ...this.state.updates.map((update) => update.message_id)]);
    return messagesOf(values).every(({ id, type }) => type !== "human" || seen.has(id));
  }

  /** Shows the branch that ends at this checkpoint. Nothing changes on the server until a message is sent from it. */
  async showVersion(checkpointId) {
    if (checkpointId === this.state.checkpointId) return this.set({ version: null });
    try {
      const stored = await this.#read(this.url + path`/state/${checkpointId}?select=values&select=call_outcomes`);
      const messages = reconciled(this.shownMessages, messagesOf(stored.values));
      const version = { checkpointId, messages, callOutcomes: stored.call_outcomes };
      if (!this.state.running && !this.state.sending) this.set({ version });
    } catch (error) {
      this.set({ failure: { error, retry: () => this.load() } });
    }
  }

  get shownMessages() {
    return (this.state.version ?? this.state).messages;
  }

  /** Whether the last `load` found that the server had accepted this message. */
  hasAccepted(messageId) {
    return this.#brought.has(messageId) || this.hasStored(messageId);
  }

  /** A message that is sent while staff hold the thread is stored as an update. */
  hasStored(messageId) {
    const { messages, updates } = this.state;
    return messages.some(({ id }) => id === messageId) || updates.some((update) => update.message_id === messageId);
  }

  /** Shows messages ahead of the server. A read that is under way is too old to overrule them. */
  anticipate(messages) {
    this.#anticipated++;
    this.set({ messages, interrupts: [], replies: [], version: null });
  }

  /** Reads the stored state, which has the last word. */
  async sync() {
    const anticipated = this.#anticipated;
    const fields = ["values", "next", "interrupts", "metadata", "checkpoint_id", "call_outcomes", "approvals"];
    const select = fields.map((name) => `select=${name}`).join("&");
    const read = ++this.#approvalReads;
    const [stored] = await Promise.all([this.#read(`${this.url}/state?${select}`), this.readUpdates()]);
    if (anticipated !== this.#anticipated || read < this.#shownRead) return stored;
    this.#shownRead = read;
    const { approvals = {} } = stored; // a process of an earlier release gives none
    if (read === this.#approvalReads) this.set({ approvals });
    // Nothing waits for an answer that has expired, so its turn is one that has stopped short.
    const interrupts = ungrouped(stored.interrupts).filter(({ id }) => approvals[id]?.status !== "expired");
    this.set({
      messages: reconciled(this.state.messages, messagesOf(stored.values)),
      values: stored.values?.messages ? null : stored.values,
      checkpointId: stored.checkpoint_id ?? "",
      ...(stored.checkpoint_id !== this.state.checkpointId && { version: null }),
      lastEntered: stored.metadata?.__last_update ?? 0,
      next: stored.next,
      interrupts,
      callOutcomes: stored.call_outcomes ?? {},
      unfinished: stored.next.length > countWaitingTasks(interrupts),
    });
    return stored;
  }

  /** Reads the decisions alone, which is safe while a run's events arrive. */
  async syncApprovals() {
    const read = ++this.#approvalReads;
    const { approvals = {} } = await this.#read(`${this.url}/state?select=approvals`);
    if (read === this.#approvalReads) this.set({ approvals });
  }

  /**
   * Follows a run, after those before it. Events do not carry a run's input, so `stale` says that the state
   * must be read again once the run has begun. `onEnd` is called when the state is the one that the run left.
   */
  async follow(run, { stale = false, onEnd } = {}) {
    if (this.#runs.some((known) => known.run.run_id === run.run_id)) return;
    this.#knownRuns.add(run.run_id);
    this.set({ phase: "ready", running: true, version: null, revision: this.state.revision + 1 });
    if (this.#runs.push({ run, stale, onEnd }) > 1) return;
    while (this.#runs.length && !this.#closing.signal.aborted) {
      const [next] = this.#runs;
      this.set({ carriedOut: next.run.metadata.answers ?? null });
      const failure = await this.#watch(next).catch((error) => ({ error, retry: () => this.load() }));
      this.#runs.shift();
      this.set({
        failure,
        running: this.#runs.length > 0,
        answered: this.state.answered.filter((id) => id !== next.run.metadata.answers),
        revision: this.state.revision + 1,
      });
      next.onEnd?.();
    }
  }

  /** Whether the run that brings this message is still open. */
  awaits(messageId) {
    return this.#runs.some(({ run }) => run.metadata.message_id === messageId);
  }

  async #watch({ run, stale }) {
    let begun = false;
    const error = await followRun(`${this.url}/runs/${run.run_id}/stream`, {
      signal: this.#closing.signal,
      onConnection: (up) => this.set({ offline: !up }),
      onEvents: async (events) => {
        if (!begun && events.some(({ event }) => event !== "metadata")) {
          await Promise.all([stale && this.sync(), this.#readMissingDetails()]);
          begun = true;
        }
        this.set(events.reduce(afterEvent, this.state));
      },
    }).catch((refusal) => (refusal.status === 410 ? null : Promise.reject(refusal))); // 410: it ended long ago
    await Promise.all([this.sync(), this.#readMissingDetails()]);
    // A provider may refuse a reply after streaming it, and what it has refused must not stay on the page.
    const wasCutOff = error ? error.error !== "ModelModerationError" : this.state.unfinished;
    if (!wasCutOff) this.set({ replies: [] });
    return error && failureOf(error);
  }

  async #readMissingDetails() {
    if (!this.state.title || !this.state.graph) await this.#readDetails();
  }

  async #readDetails() {
    const query = { ids: [this.id], select: ["title", "metadata"] };
    const [found] = await this.#persistently((signal) => api.post("threads/search", query, {}, signal));
    this.set({ title: found?.title ?? "", graph: found?.metadata.graph_id ?? null });
  }

  /** A run that waits for its time does not keep the thread busy, and is heard of when it begins. */
  async #readRuns() {
    return (await this.#read(`${this.url}/runs?limit=50`)).filter((run) => !run.is_delayed);
  }

  #read(url) {
    return this.#persistently((signal) => api.get(url, undefined, {}, signal));
  }

  #persistently(read) {
    const options = { signal: this.#closing.signal, onWait: () => this.set({ offline: true }) };
    return insisting(read, options).finally(() => this.set({ offline: false }));
  }
}

/** Whether the server began this run by itself, to act on a decision or to deliver updates. */
const isServersOwn = (run) => Boolean(run.metadata.treadle_purpose);

const failureOf = ({ error, message }) => ({ error: { name: error, message } });
