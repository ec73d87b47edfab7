// All that a chat holds for one user: their conversations, the open one, and what they do in it.

import { keyOf } from "./card.js";
import { newId, Problem } from "./client.js";
import { Composer } from "./composer.js";
import { Confirmation } from "./confirmation.js";
import { Log } from "./log.js";
import { callsIn } from "./messages.js";
import { asPart, describePage, runTool, saveFile, tabNote } from "./page.js";
import { Question } from "./question.js";
import { Thread } from "./thread.js";

/** @import { MentorChat } from "./chat.js" */
/** @import { Attached, Call, Resume, ThreadEntry } from "./types.js" */

const LISTED_THREADS = 100;

export class Session {
  /** @type {ThreadEntry[]} */
  threads = [];
  /** @type {Problem | null} Why the last thing that the user did was turned away. */
  refusal = null;
  /** The name of a text that tells what became of a decision that came too late. */
  status = "";
  isListing = false;
  /** @type {Confirmation | Question | null} */
  #card = null;
  #host;
  #client;
  #noteKey;
  #isChosen;
  #actsUnderWay = 0;

  constructor(/** @type {MentorChat} */ host) {
    this.#host = host;
    this.#client = host.client;
    this.#noteKey = `${host.client.endpoint} ${host.id} ${host.getAttribute("user")}`;
    const id = host.getAttribute("thread") ?? tabNote(this.#noteKey);
    this.#isChosen = Boolean(id);
    this.composer = new Composer(host);
    this.log = new Log((file) => this.#download(file));
    this.thread = this.#newThread(id || newId());
  }

  /** The confirmation or question that waits. It is kept while its interrupts are, and with it what was typed. */
  get card() {
    const { interrupts } = this.thread;
    if (this.#card?.key !== keyOf(interrupts)) {
      const Kind = interrupts[0]?.reason === "tool_call" ? Confirmation : Question;
      this.#card = interrupts.length ? new Kind(this.#host, interrupts, (resume) => this.#resume(resume)) : null;
    }
    return this.#card;
  }

  async load() {
    this.threads = await this.#client.read("threads", { limit: LISTED_THREADS }).catch(() => this.threads);
    // A new tab opens on what waits for the user.
    const waiting = !this.#isChosen && this.composer.isEmpty && this.threads.find((thread) => thread.isWaiting);
    if (waiting) this.#choose(waiting.id);
    this.#isChosen = true;
    const { thread } = this;
    await thread.load();
    if (thread !== this.thread) return;
    // Someone else has signed in since, and the conversation is not theirs.
    if (thread.trouble?.code === "access_denied" && !this.#host.hasAttribute("thread")) {
      this.#choose(newId());
      this.composer.set("", []);
    }
    if (!thread.trouble) this.#forgetLostConnection();
    // A tool that took this tab to another page still owes its result.
    if (!this.#actsUnderWay && thread.pageCalls.includes(tabNote("tool") ?? "")) this.#act(async () => {});
  }

  open(id = newId()) {
    this.#choose(id);
    this.isListing = false;
    this.#host.showEnd();
    this.#host.refresh();
  }

  /** Send what is in the composer, or else this text. What is turned away goes back into the composer. */
  async send(/** @type {string | undefined} */ text = undefined) {
    const { composer, thread } = this;
    const [typed, files] = text === undefined ? [composer.text, composer.files] : [text, []];
    if (text === undefined) composer.set("", []);
    this.#choose(thread.id);
    this.isListing = false;
    await this.#act(async () => {
      try {
        const page = await describePage(this.#host.context, this.#host.tools);
        await thread.send(typed.trim(), await Promise.all(files.map(asPart)), page);
      } catch (error) {
        if (composer.isEmpty) composer.set(typed, files);
        throw error;
      }
    });
  }

  retry() {
    return this.#act(() => this.thread.retry());
  }

  async loadEarlier() {
    await this.thread.loadEarlier().catch((error) => this.#refuse(error));
  }

  async #resume(/** @type {Resume[]} */ resume) {
    const { thread } = this;
    const { id, toolCallId } = thread.interrupts.find((asked) => asked.id === resume[0].interruptId) ?? {};
    const problem = await this.#act(() => thread.resume(resume));
    if (!problem) return;
    this.refusal = null;
    if (thread.interrupts.some((asked) => asked.id === id)) throw problem;
    // Another tab, or an earlier try whose answer was lost, got there first.
    const { outcome, cause } = callsIn(thread.messages).get(toolCallId ?? "")?.ended ?? {};
    this.status = ["done", "running", "failed", "unknown"].includes(outcome ?? "")
      ? "alreadyApproved"
      : "noLongerWaits";
    if (cause === "declined" || cause === "withdrawn") this.status = "alreadyRejected";
    this.#host.update();
  }

  /** Run, answer the calls of the page's tools, and read the thread again. Gives the problem, if it was turned away. */
  async #act(/** @type {() => Promise<void>} */ run) {
    const [host, thread] = [this.#host, this.thread];
    [this.refusal, this.status] = [null, ""];
    host.showEnd();
    this.#actsUnderWay++;
    /** @type {Problem | null} */
    let problem = null;
    try {
      await run();
      while (thread.pageCalls.length && thread === this.thread) {
        const call = /** @type {Call} */ (callsIn(thread.messages).get(thread.pageCalls[0]));
        thread.pageCalls = [];
        await thread.answerPageCall(call.id, await runTool(call, host.tools));
      }
    } catch (error) {
      problem = thread === this.thread ? this.#refuse(error) : null;
    }
    host.tellOthers();
    if (!problem) host.showWhatWaits();
    await host.refresh();
    this.#actsUnderWay--;
    return problem;
  }

  #refuse(/** @type {unknown} */ error) {
    if (!(error instanceof Problem)) console.error(error);
    this.refusal = error instanceof Problem ? error : new Problem("serverError");
    this.#host.update();
    return this.refusal;
  }

  #forgetLostConnection() {
    if (this.refusal?.code === "offline") this.refusal = null;
    if (this.#card?.problem?.code === "offline") this.#card.problem = null;
  }

  #choose(/** @type {string} */ id) {
    this.#isChosen = true;
    tabNote(this.#noteKey, id);
    if (id === this.thread.id) return;
    [this.refusal, this.status] = [null, ""];
    this.thread = this.#newThread(id);
  }

  #newThread(/** @type {string} */ id) {
    const onWrite = (/** @type {Call} */ { action, args, ended }) =>
      this.#host.emit("mentor-write", { action, args, outcome: ended?.outcome, result: ended?.result });
    return new Thread(this.#client, id, { update: () => this.#host.update(), onWrite });
  }

  async #download(/** @type {Attached} */ { id = "", name }) {
    try {
      saveFile(await this.#client.download(`files/${encodeURIComponent(id)}`, { threadId: this.thread.id }), name);
    } catch (error) {
      this.#refuse(Problem.from(error));
    }
  }
}
