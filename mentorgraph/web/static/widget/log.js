// The conversation so far: what was said, what ran, and the library's notices.

import { icon } from "./icons.js";
import { html, nothing, repeat } from "./libraries.js";
import { markdown } from "./markdown.js";
import { callsIn } from "./messages.js";
import { changesView, resultView, summary, valueView } from "./values.js";

/** @import { Thread } from "./thread.js" */
/** @import { Attached, Call, Fields, Message } from "./types.js" */
/** @import { Words } from "./words.js" */

const ICONS = { done: "done", running: "running", waiting: "clock", failed: "warning", unknown: "warning" };

export class Log {
  /** @type {Map<string, { text: string, node: Node }>} Parsed once, so that a selection or a scrolled table stays. */
  #parsed = new Map();
  #onFile;

  constructor(/** @type {(file: Attached) => void} */ onFile) {
    this.#onFile = onFile;
  }

  view(/** @type {Words} */ words, /** @type {Thread} */ thread) {
    const calls = callsIn(thread.messages);
    const asked = new Set(thread.interrupts.map((interrupt) => interrupt.toolCallId));
    const rows = [];
    let [turn, activities] = ["", 0];
    let isRunning = Boolean(thread.running);
    for (const message of thread.messages) {
      if (message.role === "user") [turn, activities] = [message.id, 0];
      const call = calls.get(message.id);
      if (call && !asked.has(call.id)) {
        // Calls run in order, so only the first that has no outcome can be running.
        rows.push([call.id, callView(words, call, call.ended?.outcome ?? (isRunning ? "running" : "waiting"))]);
        isRunning &&= Boolean(call.ended);
      } else if (message.role === "activity" && message.activityType !== "progress") {
        const content =
          message.activityType === "notice" ? { text: inWords(words, message.content.text, calls) } : message.content;
        // An activity's id differs on each reload, and its row should not be drawn or read out anew.
        rows.push([`${turn} ${activities++}`, activityView(words, message.activityType, content)]);
      } else if (message.role === "user") {
        rows.push([message.id, this.#userView(words, message)]);
      } else if (message.role === "assistant" && message.content) {
        rows.push([message.id, this.#assistantView(words, message)]);
      }
    }
    return repeat(
      rows,
      ([key]) => key,
      ([, row]) => row,
    );
  }

  #userView(/** @type {Words} */ words, /** @type {Message} */ { content, metadata }) {
    const files = (metadata?.files ?? []).map(
      (file) =>
        html`<button class="file" ?disabled=${!file.id} @click=${() => this.#onFile(file)}>${icon("file")}<span>${file.name}</span></button>`,
    );
    const text = content ? html`<p dir="auto" part="user-message">${content}</p>` : nothing;
    return html`<div class="user"><span class="unseen">${words.say("you")}: </span>${files}${text}</div>`;
  }

  #assistantView(/** @type {Words} */ words, /** @type {Message} */ { id, content: text }) {
    if (this.#parsed.get(id)?.text !== text) this.#parsed.set(id, { text, node: markdown(text) });
    const speaker = html`<span class="unseen">${words.say("title")}: </span>`;
    return html`<div class="assistant" part="assistant-message">${speaker}${this.#parsed.get(id)?.node}</div>`;
  }
}

function callView(/** @type {Words} */ words, /** @type {Call} */ call, /** @type {string} */ state) {
  const { cause = "", reason, decidedBy, originalArgs, result } = call.ended ?? {};
  const action = words.label(call.action);
  const notes = [
    decidedBy &&
      words.say(state === "rejected" ? "rejectedBy" : "approvedBy", { name: decidedBy.name ?? decidedBy.id }),
    reason && words.say("because", { reason }),
  ].filter(Boolean);
  const progress = state === "running" && call.progress;
  const args = originalArgs ? changesView(words, originalArgs, call.args) : valueView(words, call.args);
  return html`
    <div class="call" part="call" data-state=${state}>
      <details>
        <summary>
          ${icon(ICONS[state] ?? "blocked")}
          <span class="what"><b>${action}</b> <span>${summary(call.args)}</span></span>
          ${originalArgs ? html`<span class="badge">${words.say("edited")}</span>` : nothing}
          <span class="state">${words.say(["set_aside", "withdrawn"].includes(cause) ? cause : state)}</span>
        </summary>
        <div class="padded">${args}</div>
      </details>
      ${notes.length ? html`<p class="note">${notes.join(" · ")}</p>` : nothing}
      ${progress ? html`<p class="note">${progress.text}<progress aria-label=${action} value=${progress.fraction ?? nothing}></progress></p>` : nothing}
      ${result === undefined ? nothing : resultView(words, result, words.say("result", { action }))}
    </div>`;
}

function activityView(
  /** @type {Words} */ words,
  /** @type {string | undefined} */ kind,
  /** @type {Fields} */ content,
) {
  switch (kind) {
    case "notice":
      return html`<p class="notice" part="notice">${icon("warning")}<span>${content.text}</span></p>`;
    case "handoff":
      return html`<p class="handoff" part="handoff">${icon("arrow")}${words.say("handoff", { agent: words.label(content.to) })}</p>`;
    case "remark":
      return html`<p class="remark" part="remark"><b>${words.label(content.agent)}</b> ${content.text}</p>`;
    case "verdict": {
      const verdict = words.say(content.approved ? "reviewApproved" : "reviewRefused", {
        team: words.label(content.agent),
      });
      return html`<p class="remark" part="verdict"><b>${verdict}</b> ${content.reason}</p>`;
    }
    default:
      return nothing;
  }
}

/** A notice names a call as the app's code does, and the rest of the chat does not. */
function inWords(/** @type {Words} */ words, /** @type {string} */ notice, /** @type {Map<string, Call>} */ calls) {
  const named = [...calls.values()].filter(({ action }) => notice.includes(action));
  return notice.replace(/(?<=^|[ (])\w+(?=(:?) )/g, (word, colon, place) => {
    const isAction = !colon && (!place || word.includes("_"));
    const isName = named.some(({ action, args }) => (isAction ? word === action : colon && Object.hasOwn(args, word)));
    return isName ? words.label(word) : word;
  });
}
