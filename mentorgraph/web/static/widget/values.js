// Arguments, previews and results, for a person to read. All of it is drawn as text.

import { icon } from "./icons.js";
import { html, nothing } from "./libraries.js";

/** @import { Fields, Json } from "./types.js" */
/** @import { Words } from "./words.js" */

const MAX_ROWS = 200;
const MARKS = { text: "fromText", model: "fromNowhere" };
// These have no shape of their own, or turn the text around them, so two different values could look alike.
const UNSEEN = /(?![\t\n\r])[\p{Cc}\u200b\u2060\ufeff\u202a-\u202e\u2066-\u2069\u{e0000}-\u{e007f}]/gu;

export const isFields = (/** @type {Json} */ value) =>
  value !== null && typeof value === "object" && !Array.isArray(value);

export function plain(/** @type {string} */ text) {
  return text.replace(UNSEEN, (sign) => `⟨U+${sign.codePointAt(0)?.toString(16).toUpperCase()}⟩`);
}

/**
 * One value. `sources` says, by dotted path, which parts of it get a mark.
 * @param {Words} words
 * @param {Json} value
 * @param {Record<string, string>} sources
 */
export function valueView(words, value, sources = {}, path = "") {
  const inner = (/** @type {string | number} */ key) =>
    valueView(words, value[key], sources, path ? `${path}.${key}` : `${key}`);
  if (value === null || value === undefined) return html`<i>${words.say("none")}</i>`;
  if (value === "" || (typeof value === "object" && !Object.keys(value).length))
    return html`<i>${words.say("empty")}</i>`;
  if (Array.isArray(value))
    return html`<ul class="items">${value.map((_, place) => html`<li>${inner(place)}</li>`)}</ul>`;
  if (isFields(value)) {
    return html`<dl>${Object.keys(value).map((name) => html`<dt>${plain(words.label(name))}</dt><dd>${inner(name)}</dd>`)}</dl>`;
  }
  const text = typeof value === "boolean" ? words.say(value ? "yes" : "no") : plain(String(value));
  const mark = MARKS[sources[path]];
  return html`<bdi>${text}</bdi>${mark ? html` <span class="mark">${icon("warning")}${words.say(mark)}</span>` : nothing}`;
}

/** Each field as it is, and as it will be. */
export function changesView(
  /** @type {Words} */ words,
  /** @type {Fields | null} */ before,
  /** @type {Fields | null} */ after,
) {
  const names = Object.keys({ ...before, ...after });
  const change = (/** @type {string} */ name) => {
    const [was, will] = [before?.[name], after?.[name]];
    if (JSON.stringify(was) === JSON.stringify(will)) return valueView(words, was);
    const old = html`<del><span class="unseen">${words.say("before")} </span>${valueView(words, was)}</del>`;
    const next = html`<ins><span class="unseen">${words.say("after")} </span>${valueView(words, will)}</ins>`;
    return html`<div class="change">${was === undefined ? nothing : old}${icon("arrow")}${next}</div>`;
  };
  const rows = names.map((name) => html`<dt>${plain(words.label(name))}</dt><dd>${change(name)}</dd>`);
  return names.length ? html`<dl class="changes">${rows}</dl>` : nothing;
}

/** A list of records is a table, and anything else is drawn as a value. */
export function resultView(/** @type {Words} */ words, /** @type {Json} */ result, /** @type {string} */ label) {
  const frame = (content) => html`<div class="result" tabindex="0" role="group" aria-label=${label}>${content}</div>`;
  if (!(Array.isArray(result) && result.length && result.every(isFields))) {
    return frame(html`<div class="padded">${valueView(words, result)}</div>`);
  }
  const rows = result.slice(0, MAX_ROWS);
  const columns = [...new Set(rows.flatMap(Object.keys))];
  const cell = (/** @type {Json} */ value) =>
    html`<td class=${typeof value === "number" ? "number" : ""}>${Array.isArray(value) && !value.length ? nothing : valueView(words, value ?? null)}</td>`;
  return frame(html`
    <table>
      <thead><tr>${columns.map((name) => html`<th scope="col">${words.label(name)}</th>`)}</tr></thead>
      <tbody>${rows.map((row) => html`<tr>${columns.map((name) => cell(row[name]))}</tr>`)}</tbody>
    </table>
    ${result.length > MAX_ROWS ? html`<p class="padded">${words.say("moreRows", { count: result.length - MAX_ROWS })}</p>` : nothing}`);
}

/** A call's plain arguments, on one line. */
export function summary(/** @type {Fields} */ args) {
  const values = Object.values(args).filter(
    (value) => typeof value === "number" || (value && typeof value === "string"),
  );
  return plain(values.join(" · ").slice(0, 200));
}
