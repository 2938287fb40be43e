// The files that wait beside the message box. Each is uploaded at once, and the tab keeps its reference through a reload.

import { newId, path, retrying } from "../api/client.js";
import { checkSignedIn } from "../api/session.js";
import { refusalOf, upload } from "../api/upload.js";
import { Store } from "../base/store.js";

const INTERRUPTED = { name: "UploadInterrupted" };

/** A file has a `block` once it is stored, or else an `error`, or else is on its way, with the share that is `sent`. */
export class Tray extends Store {
  #me;
  #last = Promise.resolve();
  #uploads = new Map();

  /** `kept` is what `toKeep` gave. */
  constructor(me, kept) {
    super({ files: kept.map(({ name, block }) => ({ id: newId(), name, block, error: block ? null : INTERRUPTED })) });
    this.#me = me;
  }

  get toKeep() {
    return this.state.files.map(({ name, block }) => ({ name, block }));
  }

  get blocks() {
    return this.state.files.map(({ block }) => block);
  }

  /** A message must not go without a file that its sender can see beside it. */
  get isReady() {
    return this.blocks.every(Boolean);
  }

  add(file) {
    const limits = this.#me.attachments;
    const isFull = this.state.files.filter(({ error }) => !error).length >= limits.count;
    const error = isFull ? { name: "TooManyFiles" } : refusalOf(file, limits);
    const id = newId();
    this.set({ files: [...this.state.files, { id, name: file.name, sent: 0, error }] });
    if (!error) this.#enqueue(id, file);
  }

  #enqueue(id, file) {
    const controller = new AbortController();
    this.#uploads.set(id, controller);
    const options = { signal: controller.signal, onProgress: (sent) => this.#note(id, { sent }) };
    const send = () => {
      checkSignedIn(this.#me);
      return upload("POST", path`attachments?name=${file.name}`, file, options);
    };
    this.#note(id, { sent: 0, error: null, retry: null });
    this.#last = this.#last
      .then(() => retrying(send, { tries: 3, signal: controller.signal }))
      .then(({ type, attachment }) => this.#note(id, { block: { type, attachment } }))
      .catch((error) => this.#note(id, { error, retry: error.mayPass && (() => this.#enqueue(id, file)) }));
  }

  remove(id) {
    this.#uploads.get(id)?.abort();
    this.set({ files: this.state.files.filter((file) => file.id !== id) });
  }

  /** Takes out the files of a message that is being sent. */
  takeOut(blocks) {
    const ids = blocks.map(({ attachment }) => attachment.id);
    this.set({ files: this.state.files.filter(({ block }) => !ids.includes(block?.attachment.id)) });
  }

  /** The reverse, for a message that was not sent. */
  putBack(blocks) {
    this.takeOut(blocks);
    const files = blocks.map((block) => ({ id: newId(), name: block.attachment.name, block }));
    this.set({ files: [...files, ...this.state.files] });
  }

  close() {
    for (const controller of this.#uploads.values()) controller.abort();
  }

  #note(id, changes) {
    this.set({ files: this.state.files.map((file) => (file.id === id ? { ...file, ...changes } : file)) });
  }
}
