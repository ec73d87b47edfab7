// A form from a JSON Schema. A field that the person leaves alone gives back exactly what it was given.

import { newId } from "./client.js";
import { icon, iconButton } from "./icons.js";
import { html, nothing, repeat } from "./libraries.js";
import { flatten, kindOf } from "./schema.js";

/** @import { Json } from "./types.js" */
/** @import { Words } from "./words.js" */

const NUMBER = /^-?(0|[1-9]\d*)(\.\d+)?(e[-+]?\d+)?$/i;
const WHOLE = /^-?(0|[1-9]\d*)$/;

export class Field {
  id = `field-${newId()}`;
  /** @type {Field[]} */
  children = [];
  /** The name of a text that says what is wrong. */
  error = "";
  #isChanged = false;
  #root;
  #depth;

  /** `given` is undefined for a field that was left out, which is not the same as null. */
  constructor(
    /** @type {Json} */ schema,
    /** @type {Json} */ given,
    { name = "", isRequired = true, root = schema, depth = 0 } = {},
  ) {
    this.schema = flatten(schema, root);
    this.kind = kindOf(this.schema, given, depth);
    this.given = given;
    this.name = name;
    this.isRequired = isRequired;
    this.choices = this.schema.enum ?? [true, false];
    this.#root = root;
    this.#depth = depth;
    this.text = this.#firstText();
    if (this.kind === "list")
      this.children = (given ?? []).map((item) => this.#child(this.schema.items, item, "", true));
    if (this.kind === "group") {
      const { properties, required = [] } = this.schema;
      const values = new Map(Object.entries(given ?? {}));
      const names = Object.keys({ ...properties, ...given });
      this.children = names.map((key) => this.#child(properties[key], values.get(key), key, required.includes(key)));
    }
  }

  /** @returns {boolean} */
  get isChanged() {
    return this.#isChanged || this.children.some((child) => child.isChanged);
  }

  /** @returns {boolean} Whether the last `read` found nothing wrong. */
  get isValid() {
    return !this.error && this.children.every((child) => child.isValid);
  }

  /** @returns {Json} The value as the person has left it, or undefined if it is left out. */
  read() {
    this.#clearErrors();
    if (!this.isChanged && (this.given !== undefined || !this.isRequired)) return this.given;
    if (this.kind === "list") return this.children.map((child) => child.read());
    if (this.kind === "group") return Object.fromEntries(this.children.map((child) => [child.name, child.read()]));
    const text = this.text.trim();
    if (!text) return this.#blank();
    if (this.kind === "choice") return this.choices[Number(text)];
    if (this.kind === "text") return this.text;
    return this.kind === "number" ? this.#number(text) : this.#json(text);
  }

  /** @returns {unknown} */
  view(/** @type {Words} */ words, /** @type {() => void} */ update, label = words.label(this.name)) {
    if (this.kind === "group") {
      const fields = this.children.map((child) => child.view(words, update));
      return this.#depth ? html`<fieldset><legend>${label}</legend>${fields}</fieldset>` : fields;
    }
    if (this.kind === "list") return this.#listView(words, update, label);
    const hint = this.error ? words.say(this.error) : this.schema.description;
    return html`
      <div class="field">
        <label for=${this.id}>${label}</label>
        ${this.#control(words, hint ? `${this.id}-hint` : nothing)}
        ${hint ? html`<p id="${this.id}-hint" class=${this.error ? "error" : "hint"}>${hint}</p>` : nothing}
      </div>`;
  }

  #control(/** @type {Words} */ words, hintId) {
    const [id, invalid] = [this.id, this.error ? "true" : nothing];
    const onInput = ({ target }) => {
      this.text = target.value;
      this.#isChanged = this.text !== this.#firstText();
    };
    if (this.kind === "choice") {
      const options = this.choices.map((choice, place) => {
        const text = typeof choice === "boolean" ? words.say(choice ? "yes" : "no") : (choice ?? words.say("none"));
        return html`<option value=${place} ?selected=${this.text === `${place}`}>${text}</option>`;
      });
      const blank =
        this.isRequired && !this.schema.isNullable && this.#firstText() ? nothing : html`<option value=""></option>`;
      return html`<select id=${id} aria-describedby=${hintId} aria-invalid=${invalid} @input=${onInput}>${blank}${options}</select>`;
    }
    if (this.kind === "json" || this.#firstText().length > 60 || this.#firstText().includes("\n")) {
      return html`<textarea id=${id} rows="3" aria-describedby=${hintId} aria-invalid=${invalid} .value=${this.text} @input=${onInput}></textarea>`;
    }
    const type = this.schema.format === "date" ? "date" : "text";
    // A phone's number pad has no minus sign.
    const keys =
      this.kind === "number" && (this.schema.minimum ?? this.schema.exclusiveMinimum) >= 0 ? "decimal" : nothing;
    return html`<input id=${id} type=${type} inputmode=${keys} autocomplete="off" aria-describedby=${hintId} aria-invalid=${invalid} .value=${this.text} @input=${onInput}>`;
  }

  #listView(/** @type {Words} */ words, /** @type {() => void} */ update, /** @type {string} */ label) {
    const change = (/** @type {Field[]} */ children) => {
      [this.children, this.#isChanged] = [children, true];
      update();
    };
    const item = (/** @type {Field} */ child, /** @type {number} */ place) => {
      const name = `${label} ${place + 1}`;
      const remove = () => change(this.children.filter((other) => other !== child));
      return html`<div class="item">${child.view(words, update, name)}${iconButton("close", words.say("removeNamed", { name }), remove)}</div>`;
    };
    const add = () => change([...this.children, this.#child(this.schema.items, undefined, "", true)]);
    return html`
      <fieldset>
        <legend>${label}</legend>
        ${repeat(this.children, (child) => child.id, item)}
        <button type="button" @click=${add}>${icon("plus")}${words.say("add")}</button>
      </fieldset>`;
  }

  #child(
    /** @type {Json} */ schema,
    /** @type {Json} */ given,
    /** @type {string} */ name,
    /** @type {boolean} */ isRequired,
  ) {
    return new Field(schema, given, { name, isRequired, root: this.#root, depth: this.#depth + 1 });
  }

  #firstText() {
    if (this.given === undefined || this.given === null) return "";
    if (this.kind === "choice") return String(this.choices.indexOf(this.given));
    return this.kind === "text" || this.kind === "number" ? String(this.given) : JSON.stringify(this.given, null, 2);
  }

  #clearErrors() {
    this.error = "";
    for (const child of this.children) child.#clearErrors();
  }

  /** A field that has been emptied is cleared, and one that never had a value stays out. */
  #blank() {
    if (this.schema.isNullable && (this.isRequired || this.given !== undefined)) return null;
    if (this.isRequired) return this.#fail("required");
    return this.kind === "text" && this.given !== undefined ? "" : undefined;
  }

  #number(/** @type {string} */ text) {
    if (this.schema.type === "integer" && !WHOLE.test(text)) return this.#fail("notWhole");
    if (!NUMBER.test(text) || !Number.isFinite(Number(text))) return this.#fail("notNumber");
    // The router sends a number that JavaScript would round as a string, and takes it back as one.
    return typeof this.given === "string" && WHOLE.test(text) ? text : this.#json(text);
  }

  #json(/** @type {string} */ text) {
    const json = /** @type {Json} */ (JSON);
    try {
      return json.parse(text, (_, value, { source }) => (typeof value === "number" ? json.rawJSON(source) : value));
    } catch {
      return this.#fail("notJson");
    }
  }

  #fail(/** @type {string} */ error) {
    this.error = error;
    return undefined;
  }
}
