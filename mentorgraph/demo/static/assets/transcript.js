// Draws a conversation: its stored messages, and a run's AG-UI events.

import { asText, badge, el } from "./dom.js";

export class Transcript {
  #log;
  #texts = new Map();
  #calls = new Map();

  constructor(log) {
    this.#log = log;
  }

  reset(messages) {
    this.#texts.clear();
    this.#calls.clear();
    this.#log.replaceChildren();
    for (const message of messages) this.add(message);
  }

  add({ id, role, name, content }) {
    const text = el("p", {}, content);
    this.#texts.set(id, text);
    this.#log.append(el(`div.message.${role}`, {}, el(name ? "span.speaker" : "span.unseen", {}, name ?? "You"), text));
  }

  apply(event) {
    const call = this.#calls.get(event.toolCallId);
    switch (event.type) {
      case "MESSAGES_SNAPSHOT":
        return this.reset(event.messages);
      case "TEXT_MESSAGE_START":
        return this.add({ id: event.messageId, role: "assistant", name: event.name });
      case "TEXT_MESSAGE_CONTENT":
        return this.#texts.get(event.messageId).append(event.delta);
      case "ACTIVITY_SNAPSHOT":
        return this.#log.append(activity(event.activityType, event.content));
      case "TOOL_CALL_START":
        return this.#startCall(event, call);
      case "TOOL_CALL_ARGS":
        call.json += event.delta;
        return;
      case "TOOL_CALL_END":
        call.args.textContent = Object.values(JSON.parse(call.json)).map(asText).join(" · ");
        return;
      case "TOOL_CALL_RESULT":
        const { outcome, args } = JSON.parse(event.content);
        if (call && args) call.args.textContent = Object.values(args).map(asText).join(" · ");
        return mark(call, outcome);
      case "RUN_FINISHED":
        return event.outcome.interrupts?.forEach(({ toolCallId }) => mark(this.#calls.get(toolCallId), "waiting"));
    }
  }

  // A call that was confirmed is announced again, with the arguments that really run.
  #startCall({ toolCallId, toolCallName }, earlier) {
    earlier?.row.remove();
    const call = { json: "", args: el("span.args", {}), badge: badge("running") };
    call.row = el("div.step.call", {}, el("code", {}, toolCallName), call.args, call.badge);
    this.#calls.set(toolCallId, call);
    this.#log.append(call.row);
  }
}

function mark(call, state) {
  if (call) call.badge.textContent = call.badge.dataset.state = state;
}

function activity(kind, content) {
  if (kind === "handoff") {
    return el("div.step.handoff", {}, "Handoff ", el("b", {}, content.agent), " → ", el("b", {}, content.to));
  }
  if (kind === "verdict") {
    return el("div.step", {}, "Verdict of ", el("b", {}, content.agent), " ", badge(content.approved ? "approved" : "refused"));
  }
  return el("div.remark", {}, el("span.speaker", {}, content.agent), el("p", {}, content.text));
}
