// Talks to the router through CopilotKit's core, on the version of the AG-UI client that CopilotKit pins.

import { createRequire } from "node:module";

const require = createRequire(import.meta.url);
const { CopilotKitCore } = require("@copilotkit/core");
const { HttpAgent } = createRequire(require.resolve("@copilotkit/core"))("@ag-ui/client");

const agent = new HttpAgent({ url: `${process.argv[2]}/run`, threadId: "t" });
const copilotkit = new CopilotKitCore({
  agents__unsafe_dev_only: { default: agent },
  headers: { Authorization: "sam" },
});
copilotkit.subscribe({ onError: ({ error }) => console.error(error) });

async function ask(content, ...payloads) {
  agent.addMessage({ id: crypto.randomUUID(), role: "user", content });
  await copilotkit.runAgent({ agent });
  const resume = agent.pendingInterrupts.map(({ id }, n) => ({
    interruptId: id,
    status: "resolved",
    payload: payloads[n],
  }));
  await copilotkit.runAgent({ agent, resume });
}

await ask("Close C-1", { approved: true });
await ask("Add a note", { approved: true, editedArgs: { case_number: "C-1", text: "Edited" } });
await ask("Close the rest", { approved: true }, { approved: false, reason: "Not yet" });

const from = (role) => agent.messages.filter((message) => message.role === role);
const calls = from("assistant").flatMap(({ toolCalls = [] }) =>
  toolCalls.map((call) => JSON.parse(call.function.arguments)),
);
const results = from("tool").map(({ content }) => JSON.parse(content));
const answers = from("assistant")
  .map(({ content }) => content)
  .filter(Boolean);
console.log(JSON.stringify({ calls, results, answers }));
