// The box in which a person decides on a call: the requester in the chat, or a second person in the inbox.

import { asLabel, asText, button, el } from "./dom.js";

// `decide` sends a decision. If it throws, the box stays, and shows why.
export function confirmationBox(interrupt, decide) {
  const { action, args, allowedDecisions, approverRoles, requester, userMessage, verdict } = interrupt.metadata;
  const mayApprove = allowedDecisions.includes("approve");
  const isForApprover = mayApprove && approverRoles.length > 0;
  const fields = el("fieldset", {});
  const problem = el("p.problem", { role: "alert" });

  async function send(readDecision) {
    problem.textContent = "";
    fields.disabled = true;
    try {
      await decide(readDecision());
    } catch (error) {
      problem.textContent = error.message;
      box.focus();
    }
    fields.disabled = false;
  }

  function showArguments() {
    const rows = Object.entries(args).flatMap(([name, value]) => [el("dt", {}, asLabel(name)), el("dd", {}, asText(value))]);
    const buttons = [
      mayApprove && button("Approve", "primary", () => send(() => ({ type: "approve" }))),
      allowedDecisions.includes("edit") && button("Edit", "plain", showEditor),
      button(mayApprove ? "Reject" : "Withdraw", "danger", () => send(() => ({ type: "reject" }))),
    ];
    fields.replaceChildren(el("dl", {}, ...rows), el("div.buttons", {}, ...buttons));
  }

  function showEditor() {
    const inputs = Object.entries(args).map(([name, value]) => {
      const text = asText(value);
      return el(text.includes("\n") ? "textarea" : "input", { name, value: text, autocomplete: "off" });
    });
    const edit = () => ({ type: "edit", edited_action: { name: action, args: Object.fromEntries(inputs.map(read)) } });
    const cancel = () => {
      problem.textContent = "";
      showArguments();
      box.focus();
    };
    const form = el(
      "form",
      {},
      ...inputs.map((input) => el("label", {}, asLabel(input.name), input)),
      el("div.buttons", {}, el("button.primary", {}, "Save and approve"), button("Cancel", "plain", cancel)),
    );
    form.onsubmit = (event) => {
      event.preventDefault();
      send(edit);
    };
    form.onclick = (event) => void (event.detail > 1 && event.preventDefault());
    form.onkeydown = (event) => {
      if (event.key === "Escape") cancel();
      if (event.key === "Enter" && event.repeat) event.preventDefault(); // still held from pressing Edit
    };
    fields.replaceChildren(form);
    box.scrollIntoView({ block: "nearest" });
    inputs[0]?.focus();
  }

  function read({ name, value }) {
    try {
      return [name, typeof args[name] === "string" ? value : JSON.parse(value)];
    } catch {
      throw new Error(`${asLabel(name)} must be a value like ${asText(args[name])}.`);
    }
  }

  const heading = isForApprover
    ? `${requester.name ?? requester.id} asks for approval`
    : mayApprove
      ? "Confirm this action"
      : `Waiting for ${approverRoles.join(" or ")}`;
  const box = el(
    "section.confirmation",
    { tabIndex: -1, ariaLabel: heading },
    el("header", {}, el("h3", {}, heading), el("code", {}, action)),
    el("p", {}, interrupt.message),
    isForApprover && el("blockquote", {}, userMessage),
    verdict && el("p.verdict", {}, el("strong", {}, `${verdict.agent} approved: `), verdict.reason),
    fields,
    problem,
  );
  showArguments();
  return box;
}
