// The box in which a message is written, with its files.

import { icon, iconButton } from "./icons.js";
import { html, nothing } from "./libraries.js";

/** @import { MentorElement } from "./element.js" */

export class Composer {
  text = "";
  /** @type {File[]} */
  files = [];
  #host;

  constructor(/** @type {MentorElement} */ host) {
    this.#host = host;
  }

  get isEmpty() {
    return !this.text.trim() && !this.files.length;
  }

  set(/** @type {string} */ text, /** @type {File[]} */ files) {
    [this.text, this.files] = [text, files];
    this.#host.draw();
  }

  /** Take the files of a paste or a drop. */
  take(/** @type {Event} */ event, /** @type {DataTransfer | null} */ transfer) {
    if (!transfer?.files.length) return;
    event.preventDefault();
    this.set(this.text, [...this.files, ...transfer.files]);
  }

  /** @param {{ isRunning: boolean, warning: string, onSend: () => void, onStop: () => void }} state */
  view({ isRunning, warning, onSend, onStop }) {
    const { words, root } = this.#host;
    const send = (/** @type {Event} */ event) => {
      event.preventDefault();
      if (!isRunning && !this.isEmpty) onSend();
    };
    const onKey = (/** @type {KeyboardEvent} */ event) =>
      event.key === "Enter" && !event.shiftKey && !event.isComposing && send(event);
    // The second half of a double click on Send would land on Stop.
    const onButton = (/** @type {MouseEvent} */ event) => isRunning && event.detail < 2 && onStop();
    const onInput = ({ target }) => {
      const wasBlank = !this.text.trim();
      this.text = target.value;
      // Drawing a long conversation again for each key would make typing slow.
      if (wasBlank !== !this.text.trim()) this.#host.draw();
    };
    const onPick = ({ target }) => {
      this.set(this.text, [...this.files, ...target.files]);
      target.value = "";
    };
    const pick = () => /** @type {HTMLElement} */ (root.querySelector("input[type=file]")).click();
    const chip = (/** @type {File} */ file) => {
      const remove = () =>
        this.set(
          this.text,
          this.files.filter((other) => other !== file),
        );
      return html`<li class="file">${icon("file")}<span>${file.name}</span>${iconButton("close", words.say("removeNamed", { name: file.name }), remove)}</li>`;
    };
    const label = words.say(isRunning ? "stop" : "send");
    return html`
      <p id="warning" class="notice" role="status">${warning && !this.isEmpty ? html`${icon("warning")}<span>${warning}</span>` : nothing}</p>
      ${this.files.length ? html`<ul class="files">${this.files.map(chip)}</ul>` : nothing}
      <form class="composer" part="composer" @submit=${send}>
        ${iconButton("attach", words.say("attach"), pick)}
        <input type="file" multiple hidden @change=${onPick}>
        <textarea rows="1" dir="auto" enterkeyhint="send" aria-label=${words.say("message")} aria-describedby="warning"
          placeholder=${words.say("placeholder")} .value=${this.text} @keydown=${onKey}
          @input=${onInput} @paste=${(event) => this.take(event, event.clipboardData)}></textarea>
        <button class="primary square ${this.isEmpty && !isRunning ? "idle" : ""}" type=${isRunning ? "button" : "submit"} title=${label} aria-label=${label} @click=${onButton}>
          ${icon(isRunning ? "stop" : "send")}
        </button>
      </form>`;
  }
}
