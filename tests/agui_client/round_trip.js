// Talks to the router at the given address with the official client, and prints what that client made of it.

import { buildResumeArray, HttpAgent } from "@ag-ui/client";

const url = process.argv[2];
const headers = { Authorization: "sam" };
const agent = new HttpAgent({ url: `${url}/run`, headers, threadId: "t" });
const seen = {};

async function say(content) {
  agent.addMessage({ id: crypto.randomUUID(), role: "user", content });
  await agent.runAgent();
  return agent.pendingInterrupts[0];
}

const readThread = async () => (await fetch(`${url}/threads/t`, { headers })).json();

function answer(interrupt, response) {
  return agent.runAgent({ resume: buildResumeArray([interrupt], { [interrupt.id]: response }) });
}

const approve = { status: "resolved", payload: { type: "approve" } };
seen.interrupt = await say("Close C-1");
seen.approved = (await answer(seen.interrupt, approve)).result;
seen.messages = structuredClone(agent.messages);
seen.pendingAfter = agent.pendingInterrupts;

await answer(await say("Close C-2"), { status: "cancelled" });

await say("Close C-2 after all");
let thread = await readThread();
const reloaded = new HttpAgent({ url: `${url}/run`, headers, threadId: "t", initialMessages: thread.messages });
const payload = { type: "edit", edited_action: { args: { case_number: "C-3", resolution: "fixed" } } };
seen.edited = (
  await reloaded.runAgent({ resume: [{ interruptId: thread.pending.id, status: "resolved", payload }] })
).result;

// The first client still holds the interrupt that the second has answered. It reads the thread, and can run again.
thread = await readThread();
agent.setMessages(thread.messages);
agent.pendingInterrupts = thread.pending ? [thread.pending] : [];
await agent.runAgent();
seen.caughtUp = agent.messages
  .filter(({ role, content }) => role === "assistant" && content)
  .map(({ content }) => content);

console.log(JSON.stringify(seen));
