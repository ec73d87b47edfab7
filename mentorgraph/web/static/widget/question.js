// A read's question, as a form.

import { Card } from "./card.js";
import { Field } from "./form.js";
import { html, nothing } from "./libraries.js";
import { flatten } from "./schema.js";
import { isFields, valueView } from "./values.js";

export class Question extends Card {
  #asked = this.interrupts[0];
  #schema = this.#asked.responseSchema ?? { type: "string" };
  #field = new Field(this.#schema, defaultsOf(this.#schema));

  view() {
    const { words } = this.host;
    const { id, message, metadata } = this.#asked;
    const rest = isFields(metadata.value)
      ? Object.fromEntries(Object.entries(metadata.value).filter(([, value]) => value !== message))
      : metadata.value;
    const hasMore = isFields(rest) ? Object.keys(rest).length : !message;
    const body = html`
      <div class="entry">
        ${message ? html`<p class="description">${message}</p>` : nothing}
        ${hasMore ? valueView(words, rest) : nothing}
        <div class="fields">${this.#field.view(words, () => this.host.update(), words.say("answer"))}</div>
      </div>`;
    const send = () =>
      this.submit([{ interruptId: id, status: "resolved", payload: this.#field.read() }], [this.#field]);
    return this.frame(
      "question",
      words.say("question"),
      body,
      html`<button class="primary">${words.say("sendAnswer")}</button>`,
      send,
    );
  }
}

function defaultsOf(schema) {
  return flatten(schema, schema).default;
}
