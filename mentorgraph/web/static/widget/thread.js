// One conversation's state. The server has the last word: after every run, and from time to time, it is read again.

import { newId, Problem } from "./client.js";
import { callsIn, withEvent } from "./messages.js";

/** @import { Client } from "./client.js" */
/** @import { Call, Fields, Interrupt, Message, Resume } from "./types.js" */

const PAGE_TURNS = 20;

export class Thread {
  /** @type {Message[]} */
  messages = [];
  /** @type {Interrupt[]} */
  interrupts = [];
  /** @type {string[]} The calls of the page's own tools that wait for their result. */
  pageCalls = [];
  /** @type {string | null} The cursor for the messages in front of these. */
  earlier = null;
  /** @type {Problem | null} Why the thread could not be read. */
  trouble = null;
  /** @type {Problem | null} Why the last run broke off. */
  failure = null;
  /** @type {AbortController | null} */
  running = null;
  isLoaded = false;
  /** @type {{ shown: Message, input: Fields } | null} The last message from here, which the server may never have got. */
  #sent = null;
  /** @type {Message | null} The text that was arriving when the user pressed Stop. */
  #stopped = null;
  #toldWrites = new Set();
  #version = 0;
  #client;
  #page;

  /**
   * @param {Client} client
   * @param {string} id
   * @param {{ update: () => void, onWrite: (call: Call) => void }} page
   */
  constructor(client, id, page) {
    this.#client = client;
    this.id = id;
    this.#page = page;
  }

  /** Whether the last turn has neither ended nor paused. */
  get isUnanswered() {
    const last = this.messages.findLast((message) => message.activityType !== "notice");
    const isReply = last?.role === "assistant" && last.content && last !== this.#stopped;
    return Boolean(last) && !isReply && !this.running && !this.interrupts.length;
  }

  async load() {
    if (this.running) return;
    const version = ++this.#version;
    const page = await this.#read({}).catch(Problem.from);
    if (version !== this.#version) return;
    this.trouble = page instanceof Problem ? page : null;
    if (this.trouble) return;

    // Earlier pages stay if this one still joins on to them.
    const kept = this.messages.slice(0, Math.max(this.#indexOf(page.transcript[0]), 0));
    this.messages = [...kept, ...page.transcript];
    if (!kept.length) this.earlier = page.earlier;
    this.interrupts = page.interrupts;
    this.pageCalls = page.pendingToolCallIds ?? [];
    if (this.#sent && this.#indexOf(this.#sent.shown) < 0) this.messages.push(this.#sent.shown);
    else this.#sent = null;
    if (!this.isUnanswered) this.failure = this.#stopped = null;
    if (this.#stopped) this.messages.push(this.#stopped);
    this.#tellWrites();
    this.isLoaded = true;
  }

  async loadEarlier() {
    const before = this.earlier;
    const page = await this.#read({ before });
    if (before !== this.earlier) return;
    for (const [id, call] of callsIn(page.transcript)) this.#toldWrites.add(id + call.ended?.outcome);
    this.messages = [...page.transcript, ...this.messages];
    this.earlier = page.earlier;
  }

  /** Send a message. `parts` are its files as AG-UI's parts, and `extras` its context and tools. */
  async send(/** @type {string} */ text, /** @type {Fields[]} */ parts, /** @type {Fields} */ extras) {
    const id = newId();
    const files = parts.map((part) => ({ name: part.metadata.filename }));
    const content = parts.length ? [{ type: "text", text }, ...parts] : text;
    const shown = /** @type {Message} */ ({ id, role: "user", content: text, metadata: { files } });
    this.#sent = { shown, input: { messages: [{ id, role: "user", content }], ...extras } };
    this.messages = [...this.messages, shown];
    try {
      await this.#run(this.#sent.input);
    } catch (problem) {
      // If it may have arrived, it stays, and sending it again under its id is safe.
      if (Problem.from(problem).code === "offline") return;
      this.messages = this.messages.filter((message) => message !== shown);
      this.#sent = null;
      throw problem;
    }
  }

  /** Carry on with the last turn. The server knows its message by the id, and does not take it twice. */
  retry() {
    const { id, content } = this.messages.findLast((message) => message.role === "user") ?? {};
    this.messages = this.messages.filter((message) => message !== this.#stopped);
    return this.#run(this.#sent?.input ?? { messages: [{ id, role: "user", content: content || "…" }] });
  }

  resume(/** @type {Resume[]} */ resume) {
    return this.#run({ resume });
  }

  answerPageCall(/** @type {string} */ toolCallId, /** @type {string} */ content) {
    const result = { type: "TOOL_CALL_RESULT", messageId: newId(), toolCallId, content: '{"outcome": "done"}' };
    this.messages = withEvent(this.messages, result);
    return this.#run({ messages: [{ id: newId(), role: "tool", toolCallId, content }] });
  }

  stop() {
    const last = this.messages.at(-1);
    if (last?.role === "assistant" && last.content) this.#stopped = last;
    this.running?.abort();
  }

  /** Throws if the run is not let in. What goes wrong after that is kept in `failure` or `trouble`. */
  async #run(/** @type {Fields} */ input) {
    if (this.running) throw new Problem("busy");
    this.running = new AbortController();
    const { signal } = this.running;
    let isStarted = false;
    this.#version++;
    this.failure = this.#stopped = null;
    this.#page.update();
    try {
      for await (const event of this.#client.run({ threadId: this.id, ...input }, signal)) {
        if (!isStarted) [isStarted, this.trouble, this.interrupts, this.pageCalls] = [true, null, [], []];
        if (event.type === "RUN_FINISHED") {
          this.interrupts = event.outcome.interrupts ?? [];
          this.pageCalls = event.outcome.pendingToolCallIds ?? [];
        }
        this.messages = withEvent(this.messages, event);
        if (event.type === "TOOL_CALL_RESULT") this.#tellWrites(true);
        this.#page.update();
      }
    } catch (error) {
      if (signal.aborted) return;
      const problem = Problem.from(error);
      if (problem.code === "offline") this.trouble = problem;
      else if (isStarted) this.failure = problem;
      if (!isStarted) throw problem;
    } finally {
      this.running = null;
    }
  }

  #read(/** @type {Fields} */ query) {
    return this.#client.read(`threads/${encodeURIComponent(this.id)}`, { turns: PAGE_TURNS, ...query });
  }

  #indexOf(/** @type {Message | undefined} */ wanted) {
    return this.messages.findIndex((message) => message.id === wanted?.id);
  }

  /** Tell the page of each write that may have changed something, wherever it was approved. */
  #tellWrites(isNews = this.isLoaded) {
    for (const [id, call] of callsIn(this.messages)) {
      const outcome = call.ended?.outcome ?? "";
      if (!call.writes || !["done", "unknown"].includes(outcome) || this.#toldWrites.has(id + outcome)) continue;
      this.#toldWrites.add(id + outcome);
      if (isNews) this.#page.onWrite(call);
    }
  }
}
