// <mentor-chat>: its properties, its layout, and where the scroll and the focus go.

import { MentorElement } from "./element.js";
import { icon, iconButton } from "./icons.js";
import { html, nothing, repeat } from "./libraries.js";
import { Session } from "./session.js";
import { threadsView } from "./threads.js";

const NEAR_END_PIXELS = 48;
const GAP_PIXELS = 10;

export class MentorChat extends MentorElement {
  #session = new Session(this);
  /** Whether the view follows the end of the conversation, as it does until the user scrolls away. */
  #isFollowing = true;
  #followedTo = 0;
  #sizes = new ResizeObserver(() => this.#follow());

  /** What the user has on screen, sent with each message: an object, or a function that gives one. */
  get context() {
    return this.setting("context");
  }
  set context(value) {
    this.settings.context = value;
  }

  /** @returns {import("./types.js").PageTool[]} What the assistant may ask the page to do. */
  get tools() {
    return this.settings.tools ?? [];
  }
  set tools(value) {
    this.settings.tools = value;
  }

  /** @returns {string[]} Messages that the user can send with one click. */
  get suggestions() {
    return this.setting("suggestions") ?? [];
  }
  set suggestions(value) {
    this.settings.suggestions = value;
    this.update();
  }

  /** Send a message as the user. */
  send(/** @type {string} */ text) {
    if (this.hasAttribute("corner")) this.toggleAttribute("open", true);
    return this.#session.send(text);
  }

  restart() {
    this.#session.thread.stop();
    this.#session = new Session(this);
    this.#isFollowing = true;
  }

  load() {
    return this.#session.load();
  }

  secondsToNextLoad() {
    const { trouble, interrupts, isUnanswered } = this.#session.thread;
    return trouble?.code === "offline" || interrupts.length || isUnanswered ? 3 : 20;
  }

  draw() {
    super.draw();
    for (const box of this.root.querySelectorAll(".scroller, .flow")) this.#sizes.observe(box);
    this.#follow();
  }

  showEnd() {
    this.#isFollowing = true;
    this.update();
  }

  /** After a run, the focus goes to what waits, or back to the composer. It stays with someone who is busy elsewhere. */
  showWhatWaits() {
    this.draw();
    const { card, composer } = this.#session;
    const isLost = document.activeElement === document.body;
    if (card && composer.isEmpty && (isLost || this.matches(":focus-within"))) card.focusOn("");
    else if (isLost && matchMedia("(pointer: fine)").matches) this.focusOn(".composer textarea", true);
  }

  view() {
    const { words } = this;
    const session = this.#session;
    const { thread, composer, isListing } = session;
    const isCorner = this.hasAttribute("corner");
    const isShut = isCorner && !this.hasAttribute("open");
    const waiting = session.threads.filter(({ id, isWaiting }) => isWaiting && (isShut || id !== thread.id)).length;
    const count = waiting ? html`<span class="count">${waiting}</span>` : nothing;
    const counted = (/** @type {string} */ name) =>
      words.say(name) + (waiting ? `, ${words.say("countWaiting", { count: waiting })}` : "");
    const open = (/** @type {string | undefined} */ id) => {
      session.open(id);
      this.focusOn(id ? ".scroller" : ".composer textarea");
    };
    const toggleList = () => {
      session.isListing = !isListing;
      this.update();
    };
    return html`
      <button class="launcher primary" part="launcher" aria-label=${counted("openChat")} ?hidden=${!isShut} @click=${() => this.#setOpen(true)}>
        ${icon("chat")}${count}
      </button>
      <section class="panel" part="panel" aria-labelledby="title" ?hidden=${isShut}
        @keydown=${({ key }) => key === "Escape" && isCorner && this.#setOpen(false)}
        @dragover=${(event) => event.dataTransfer.types.includes("Files") && event.preventDefault()}
        @drop=${(event) => composer.take(event, event.dataTransfer)}>
        <div class="header" part="header">
          <h2 id="title" part="title">${words.say(isListing ? "conversations" : "title")}</h2>
          <button class="quiet square" title=${words.say("conversations")} aria-label=${counted("conversations")} aria-expanded=${isListing} @click=${toggleList}>
            ${icon("list")}${count}
          </button>
          ${iconButton("plus", words.say("newChat"), () => open(undefined))}
          ${isCorner ? iconButton("close", words.say("closeChat"), () => this.#setOpen(false)) : nothing}
        </div>
        ${isListing ? html`<div class="threads">${threadsView(words, session.threads, thread.id, open)}</div>` : nothing}
        <div class="scroller" tabindex="0" role="group" aria-label=${words.say("messages")} ?hidden=${isListing} @scroll=${() => this.#onScroll()}>
          ${this.#flow()}
        </div>
        <div class="footer" ?hidden=${isListing}>${this.#footer()}</div>
      </section>`;
  }

  #flow() {
    const { words } = this;
    const { thread, log, card, status } = this.#session;
    const suggest = (/** @type {string} */ text) => html`<button @click=${() => this.send(text)}>${text}</button>`;
    const welcome = html`
      <div class="welcome" part="welcome">
        <span class="emblem">${icon("chat")}</span>
        <h3>${words.say("greeting")}</h3>
        <p>${words.say("promise")}</p>
        <div class="suggestions">${this.suggestions.map(suggest)}</div>
      </div>`;
    return html`
      <div class="flow">
        ${thread.earlier ? html`<button class="quiet link" @click=${() => this.#showEarlier()}>${words.say("earlier")}</button>` : nothing}
        ${thread.isLoaded && !thread.messages.length ? welcome : nothing}
        <div class="log" role="log" aria-busy=${Boolean(thread.running)}>${log.view(words, thread)}</div>
        <p class="status" role="status">${status ? words.say(status) : nothing}</p>
        ${repeat(
          card ? [card] : [],
          ({ key }) => key,
          (card) => card.view(),
        )}
        ${thread.running && !card ? html`<p class="working"><i></i><i></i><i></i><span class="unseen">${words.say("working")}</span></p>` : nothing}
      </div>`;
  }

  #footer() {
    const { words } = this;
    const session = this.#session;
    const { thread } = session;
    const problem = session.refusal ?? thread.trouble ?? thread.failure;
    const retry = html`<button @click=${() => session.retry()}>${words.say("tryAgain")}</button>`;
    const canRetry = thread.isUnanswered && !thread.trouble;
    const text = problem ? words.problem(problem) : words.say("unanswered");
    const [first] = thread.interrupts;
    const warning = first ? words.say(first.metadata.approverRoles?.length ? "approval_pending" : "setsAside") : "";
    const actions = { onSend: () => session.send(), onStop: () => thread.stop() };
    return html`
      <p class="problem ${problem ? "" : "mild"}" role="alert">${problem || canRetry ? html`<span>${text}</span>${canRetry ? retry : nothing}` : nothing}</p>
      ${session.composer.view({ isRunning: Boolean(thread.running), warning: text === warning ? "" : warning, ...actions })}`;
  }

  #setOpen(/** @type {boolean} */ isOpen) {
    this.toggleAttribute("open", isOpen);
    // On a touch screen, the keyboard would cover what there is to read.
    const inside = matchMedia("(pointer: fine)").matches ? ".composer textarea" : ".scroller";
    this.focusOn(isOpen ? inside : ".launcher");
  }

  get #scroller() {
    return /** @type {HTMLElement} */ (this.root.querySelector(".scroller"));
  }

  async #showEarlier() {
    await this.#session.loadEarlier();
    const fromEnd = this.#scroller.scrollHeight - this.#scroller.scrollTop;
    this.#isFollowing = false;
    this.focusOn(".scroller", true);
    this.#scroller.scrollTop = this.#scroller.scrollHeight - fromEnd;
  }

  /** A card that is taller than the view is shown from its top, so that it is read before it is approved. */
  #follow() {
    const scroller = this.#scroller;
    const card = /** @type {HTMLElement | null} */ (this.root.querySelector(".card"));
    const isInUse = card?.contains(this.root.activeElement) && this.root.activeElement !== card;
    if (!this.#isFollowing || isInUse) return;
    const isEmpty = !this.#session.thread.messages.length;
    scroller.scrollTop = isEmpty ? 0 : card ? card.offsetTop - GAP_PIXELS : scroller.scrollHeight;
    this.#followedTo = scroller.scrollTop;
  }

  #onScroll() {
    const { scrollTop, scrollHeight, clientHeight } = this.#scroller;
    if (!clientHeight || scrollTop === this.#followedTo) return;
    this.#isFollowing = !this.#session.card && scrollHeight - scrollTop - clientHeight < NEAR_END_PIXELS;
  }
}
