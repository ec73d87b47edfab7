// What both elements share: their settings, their style, drawing, and keeping up with the server.

import { Client } from "./client.js";
import { render } from "./libraries.js";
import { Words } from "./words.js";

/** @import { Fields, Json } from "./types.js" */

const ROUTER = new URL("..", import.meta.url).href;

// A constructed sheet is neither inline nor a link, so it needs nothing from a page's style-src.
const SHEETS = await Promise.all(
  ["base.css", "chat.css", "cards.css"].map(async (name) => {
    const response = await fetch(new URL(name, import.meta.url));
    return new CSSStyleSheet().replace(await response.text());
  }),
);

/** @abstract */
export class MentorElement extends HTMLElement {
  static observedAttributes = ["endpoint", "credentials", "user", "texts", "context", "suggestions", "thread", "open"];

  root = this.attachShadow({ mode: "open" });
  client = this.#newClient();
  words = new Words({});
  /** @type {Fields} The properties that the page has set. */
  settings = {};
  /** @type {BroadcastChannel | undefined} */
  #tabs;
  #connection = new AbortController();
  #timer = 0;
  #frame = 0;
  #session = "";

  /** A function that gives each request's headers, or the headers themselves. */
  get headers() {
    return this.settings.headers;
  }
  set headers(value) {
    const isFirst = !this.settings.headers;
    this.settings.headers = value;
    if (isFirst) this.#schedule(0);
  }

  /** Replacements for any of TEXTS. */
  get texts() {
    return this.setting("texts");
  }
  set texts(value) {
    this.settings.texts = value;
    this.update();
  }

  connectedCallback() {
    // A property that was set before the element was defined hides the setter of the same name.
    for (const name of ["headers", "texts", "context", "tools", "suggestions"]) {
      if (Object.hasOwn(this, name)) {
        this.settings[name] = this[name];
        delete this[name];
      }
    }
    this.root.adoptedStyleSheets = SHEETS;
    this.#connection = new AbortController();
    const { signal } = this.#connection;
    document.addEventListener("visibilitychange", () => this.#schedule(0), { signal });
    addEventListener("online", () => this.#schedule(0), { signal });
    this.#tabs = new BroadcastChannel("mentorgraph");
    this.#tabs.onmessage = () => this.#schedule(0);
    this.attributeChangedCallback();
  }

  disconnectedCallback() {
    this.#connection.abort();
    this.#tabs?.close();
    this.#tabs = undefined;
    clearTimeout(this.#timer);
  }

  attributeChangedCallback() {
    if (!this.#tabs) return;
    const session = JSON.stringify(
      ["endpoint", "credentials", "user", "thread"].map((name) => this.getAttribute(name)),
    );
    if (session !== this.#session) {
      this.#session = session;
      this.client = this.#newClient();
      this.restart();
    }
    this.update();
    this.#schedule(0);
  }

  /** A property's value, or else the JSON in the attribute of that name. */
  setting(/** @type {string} */ name) {
    return this.settings[name] ?? JSON.parse(this.getAttribute(name) ?? "null");
  }

  /** Draw the element again, once, before the next frame. */
  update() {
    this.#frame ||= requestAnimationFrame(() => this.draw());
  }

  draw() {
    cancelAnimationFrame(this.#frame);
    this.#frame = 0;
    this.words = new Words(this.texts, this.closest("[lang]")?.getAttribute("lang") ?? "");
    render(this.view(), this.root);
  }

  /** Read the server again now. It also happens by itself. */
  async refresh() {
    await this.load();
    this.update();
    this.#schedule(this.secondsToNextLoad());
  }

  /** Have every other element, in this tab and in others, read the server again. */
  tellOthers() {
    this.#tabs?.postMessage("changed");
  }

  emit(/** @type {string} */ name, /** @type {Json} */ detail) {
    this.dispatchEvent(new CustomEvent(name, { detail, bubbles: true, composed: true }));
  }

  focusOn(/** @type {string} */ selector, preventScroll = false) {
    this.draw();
    /** @type {HTMLElement | null} */ (this.root.querySelector(selector))?.focus({ preventScroll });
  }

  /** Forget all that belongs to the last user. */
  restart() {}

  async load() {}

  secondsToNextLoad() {
    return 0;
  }

  /** @returns {unknown} */
  view() {
    return null;
  }

  #schedule(/** @type {number} */ seconds) {
    clearTimeout(this.#timer);
    if (this.#tabs) this.#timer = setTimeout(() => document.hidden || this.refresh(), seconds * 1000);
  }

  #newClient() {
    const endpoint = new URL(this.getAttribute("endpoint") ?? ROUTER, document.baseURI).href.replace(/\/$/, "");
    const credentials = this.getAttribute("credentials") === "include" ? "include" : "same-origin";
    return new Client(endpoint, credentials, () =>
      typeof this.headers === "function" ? this.headers() : this.headers,
    );
  }
}
