// What a confirmation and a question share: a form that stays, with its text, until the server has taken it.

import { newId, Problem } from "./client.js";
import { icon } from "./icons.js";
import { html, nothing } from "./libraries.js";

/** @import { MentorElement } from "./element.js" */
/** @import { Interrupt, Resume } from "./types.js" */

/** Cards for the same interrupts have the same key. */
export const keyOf = (/** @type {Interrupt[]} */ interrupts) => interrupts.map(({ id }) => id).join();

export class Card {
  id = `card-${newId()}`;
  isSending = false;
  /** @type {Problem | null} */
  problem = null;
  #send;

  /**
   * @param {MentorElement} host
   * @param {Interrupt[]} interrupts
   * @param {(resume: Resume[]) => Promise<void>} send It throws if the server does not take the entries.
   */
  constructor(host, interrupts, send) {
    this.host = host;
    this.interrupts = interrupts;
    this.key = keyOf(interrupts);
    this.#send = send;
  }

  /** Send entries that were read from these fields, unless one of them is not valid. */
  async submit(/** @type {Resume[]} */ resume, /** @type {import("./form.js").Field[]} */ fields = []) {
    if (this.isSending) return;
    this.problem = null;
    if (!fields.every((field) => field.isValid)) return this.focusOn("[aria-invalid]");
    this.isSending = true;
    this.focusOn("");
    try {
      await this.#send(resume);
    } catch (error) {
      this.problem = Problem.from(error);
    }
    this.isSending = false;
    this.host.draw();
    this.host.root.querySelector(`#${this.id} [role=alert]`)?.scrollIntoView({ block: "nearest" });
  }

  focusOn(/** @type {string} */ selector) {
    this.host.focusOn(`#${this.id} ${selector}`, !selector);
  }

  /** @param {"shield" | "clock" | "question"} sign */
  frame(
    sign,
    /** @type {string} */ heading,
    /** @type {unknown} */ body,
    /** @type {unknown} */ buttons,
    /** @type {() => void} */ onSubmit,
  ) {
    const submit = (/** @type {Event} */ event) => {
      event.preventDefault();
      onSubmit();
    };
    return html`
      <form class="card" part="card" id=${this.id} tabindex="-1" aria-labelledby="${this.id}-title" novalidate @submit=${submit} @click=${ONCE} @keydown=${ONCE}>
        <h3 id="${this.id}-title">${icon(sign)}${heading}</h3>
        <fieldset class="whole" ?disabled=${this.isSending}>
          ${body}
          <div class="actions">
            ${this.problem ? html`<p class="error" role="alert">${this.host.words.problem(this.problem)}</p>` : nothing}
            ${buttons}
          </div>
        </fieldset>
      </form>`;
  }
}

// The second half of a double click, or a key that is held, would decide whatever has taken a button's place.
// Enter on a tick box would submit the form, which nobody means by it.
const ONCE = {
  capture: true,
  handleEvent(event) {
    const { type, target, detail, key, repeat } = event;
    const isEnter = key === "Enter" && target.matches("input, button") && (repeat || target.type === "checkbox");
    if (type === "click" ? detail > 1 && target.closest("button") : isEnter) {
      event.preventDefault();
      event.stopPropagation();
    }
  },
};
