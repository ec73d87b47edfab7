// The list of a user's conversations.

import { html, nothing } from "./libraries.js";

/** @import { ThreadEntry } from "./types.js" */
/** @import { Words } from "./words.js" */

/**
 * @param {Words} words
 * @param {ThreadEntry[]} threads The last used first.
 * @param {string} openId
 * @param {(id: string) => void} onOpen
 */
export function threadsView(words, threads, openId, onOpen) {
  if (!threads.length) return html`<p class="nothing">${words.say("noConversations")}</p>`;
  const numbers = new Map();
  for (const alike of Map.groupBy(threads, ({ title }) => title).values()) {
    alike.sort((first, second) => Date.parse(first.createdAt) - Date.parse(second.createdAt));
    for (const [place, { id }] of alike.entries()) numbers.set(id, place ? ` (${place + 1})` : "");
  }
  const entry = (/** @type {ThreadEntry} */ { id, title, updatedAt, isWaiting }) => html`
    <li>
      <button class="quiet" aria-current=${id === openId ? "true" : nothing} @click=${() => onOpen(id)}>
        <span><b>${title || words.say("untitled")}${numbers.get(id)}</b> <small>${words.time(updatedAt)}</small></span>
        ${isWaiting ? html`<span class="mark">${words.say("waiting")}</span>` : nothing}
      </button>
    </li>`;
  return html`<ul aria-label=${words.say("conversations")}>${threads.map(entry)}</ul>`;
}
