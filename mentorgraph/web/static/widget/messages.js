// A thread is a list of AG-UI messages. A reload gives the list, and a run's events add to it.

/** @import { Call, Fields, Message } from "./types.js" */

/** A result can be large, and the log is drawn for each piece of streamed text. */
const outcomes = new WeakMap();

/** The list after one of a run's events. */
export function withEvent(/** @type {Message[]} */ messages, /** @type {Fields} */ event) {
  const { messageId: id, toolCallId } = event;
  const find = (/** @type {string} */ id) => messages.findLast((message) => message.id === id);
  const put = (/** @type {Message} */ next) =>
    find(next.id) ? messages.map((message) => (message.id === next.id ? next : message)) : [...messages, next];

  switch (event.type) {
    case "TEXT_MESSAGE_START":
      return put({ id, role: "assistant", content: "" });
    case "TEXT_MESSAGE_CONTENT":
      return put({ id, role: "assistant", content: (find(id)?.content ?? "") + event.delta });
    case "ACTIVITY_SNAPSHOT":
      return put({ id, role: "activity", activityType: event.activityType, content: event.content });
    case "TOOL_CALL_START": {
      const call = {
        id: toolCallId,
        function: { name: event.toolCallName, arguments: "{}" },
        metadata: event.metadata,
      };
      return put({ id: toolCallId, role: "assistant", toolCalls: [call] });
    }
    case "TOOL_CALL_ARGS":
      // The router sends a call's arguments in one piece.
      for (const call of find(toolCallId)?.toolCalls ?? []) call.function.arguments = event.delta;
      return messages;
    case "TOOL_CALL_RESULT":
      return put({ id, role: "tool", toolCallId, content: event.content });
    default:
      return messages;
  }
}

/** Each call by its id, with the arguments that ran, its latest progress and its outcome. */
export function callsIn(/** @type {Message[]} */ messages) {
  /** @type {Map<string, Call>} */
  const calls = new Map();
  for (const message of messages) {
    for (const { id, function: made, metadata } of message.toolCalls ?? []) {
      calls.set(id, { id, action: made.name, args: JSON.parse(made.arguments), writes: Boolean(metadata?.writes) });
    }
    const call = calls.get(message.toolCallId ?? message.content?.toolCallId);
    if (call && message.role === "activity") call.progress = message.content;
    if (call && message.role === "tool") {
      if (!outcomes.has(message)) outcomes.set(message, JSON.parse(message.content));
      call.ended = outcomes.get(message);
      call.args = call.ended?.args ?? call.args;
    }
  }
  return calls;
}
