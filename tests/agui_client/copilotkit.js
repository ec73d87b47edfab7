// Talks to the router through CopilotKit's core, on the version of the AG-UI client that CopilotKit pins.

import { createRequire } from "node:module";

const require = createRequire(import.meta.url);
const { CopilotKitCore } = require("@copilotkit/core");
const pinned = createRequire(require.resolve("@copilotkit/core"));
const [{ HttpAgent }, { z }] = [pinned("@ag-ui/client"), pinned("zod")];

const agent = new HttpAgent({ url: `${process.argv[2]}/run`, threadId: "t" });
const copilotkit = new CopilotKitCore({
  agents__unsafe_dev_only: { default: agent },
  headers: { Authorization: "sam" },
  tools: [
    {
      name: "go_to",
      description: "Open a page",
      parameters: z.object({ page: z.string() }),
      handler: async ({ page }) => `Now on ${page}`,
    },
  ],
});
copilotkit.addContext({ description: "open case", value: "C-7" });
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

agent.addMessage({ id: crypto.randomUUID(), role: "user", content: "Show me the orders" });
await copilotkit.runAgent({ agent });
const afterPageTool = agent.messages.slice(-2).map(({ content }) => content);
console.log(JSON.stringify({ calls, results, answers, afterPageTool }));
