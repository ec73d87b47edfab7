// The page: who is acting, on which thread, and what the case list and the inbox show.

import { json, startRun } from "./api.js";
import { confirmationBox } from "./confirmation.js";
import { badge, button, byId, draw, el } from "./dom.js";
import { Transcript } from "./transcript.js";

const POLL_MS = 2000;
const setup = await json("", "setup");
const transcript = new Transcript(byId("log"));

// Replaced whenever the user or the thread changes. Work for an earlier one then draws nothing.
let chat;

async function open(user, threadId) {
  threadId ??= sessionStorage.getItem(`thread:${user}`) ?? crypto.randomUUID();
  sessionStorage.setItem("user", user);
  sessionStorage.setItem(`thread:${user}`, threadId);
  const mine = (chat = { user, threadId, pending: null, isBusy: false, awaitsAnswer: false });
  byId("problem").textContent = byId("inbox-status").textContent = "";
  const prompts = setup.prompts.filter((prompt) => prompt.user === user);
  draw(byId("prompts"), prompts, () => prompts.map(({ text }) => button(text, "prompt", () => say(text))));
  transcript.reset([]);
  showPending(mine, null);
  await working(mine, () => loadThread(mine));
}

// Runs one piece of work at a time on a thread, and shows what goes wrong.
async function working(mine, work) {
  setBusy(mine, true);
  try {
    await work();
  } catch (error) {
    if (mine === chat) byId("problem").textContent = error.message;
  }
  setBusy(mine, false);
  await refresh();
}

function setBusy(mine, isBusy) {
  mine.isBusy = isBusy;
  if (mine === chat) byId("log").ariaBusy = isBusy;
}

const fetchThread = (mine) => json(mine.user, `chat/threads/${mine.threadId}`);

async function loadThread(mine) {
  showThread(mine, await fetchThread(mine));
}

function showThread(mine, { messages, pending }) {
  if (mine !== chat) return;
  transcript.reset(messages);
  showPending(mine, pending);
  mine.awaitsAnswer = messages.at(-1)?.role === "user";
}

// Another tab or a second person may decide, and the answer is stored a moment after that.
async function catchUp(mine) {
  const awaited = mine.pending;
  const thread = await fetchThread(mine);
  const isStillWaiting = mine.awaitsAnswer && !mine.isBusy && mine.pending === awaited;
  const hasMoved = thread.pending?.id !== awaited?.id || thread.messages.at(-1)?.role === "assistant";
  if (isStillWaiting && hasMoved) showThread(mine, thread);
}

function showPending(mine, pending) {
  mine.pending = pending;
  mine.awaitsAnswer = pending !== null;
  draw(byId("pending"), pending, () => (pending ? [confirmationBox(pending, (payload) => decide(mine, payload))] : []));
  scrollToEnd();
}

function scrollToEnd() {
  byId("scroller").scrollTop = byId("scroller").scrollHeight;
}

async function say(content, onAccepted) {
  const mine = chat;
  if (mine.isBusy || !content.trim()) return;
  const message = { id: crypto.randomUUID(), role: "user", content };
  await working(mine, async () => {
    const events = await startRun(mine.user, { threadId: mine.threadId, messages: [message] });
    onAccepted?.();
    if (mine === chat) transcript.add(message);
    await follow(mine, events);
  });
}

async function decide(mine, payload) {
  if (mine.isBusy) return;
  const resume = [{ interruptId: mine.pending.id, status: "resolved", payload }];
  let badEdit;
  await working(mine, async () => {
    try {
      await follow(mine, await startRun(mine.user, { threadId: mine.threadId, resume }));
    } catch (error) {
      if (error.status === 409) await loadThread(mine);
      if (error.status !== 422) throw error;
      badEdit = error;
    }
  });
  if (badEdit) throw badEdit;
}

async function follow(mine, events) {
  if (mine === chat) {
    byId("problem").textContent = "";
    showPending(mine, null);
  }
  for await (const event of events) {
    if (mine !== chat) continue; // read on all the same, as leaving would end the run
    transcript.apply(event);
    if (event.type === "RUN_ERROR") throw new Error(`${event.message} The demo's terminal has the details.`);
    if (event.type === "RUN_FINISHED") showPending(mine, event.outcome.interrupts?.[0] ?? null);
    scrollToEnd();
  }
  if (mine === chat) {
    // The box takes the focus, not its Approve button, so that a stray Enter decides nothing.
    if (mine.pending) byId("pending").firstChild.focus();
    else if (document.activeElement === document.body) byId("message").focus();
  } else if (mine.threadId === chat.threadId) {
    await loadThread(chat);
  }
}

async function refresh() {
  const mine = chat;
  try {
    const paths = ["chat/approvals", "chat/threads", ...(setup.title ? [] : ["cases"])];
    const [inbox, threads, cases = []] = await Promise.all(paths.map((path) => json(mine.user, path)));
    if (mine !== chat) return;
    draw(byId("case-list"), cases, () => cases.map(caseCard));
    showInbox(mine.user, inbox);
    showThreads(mine.threadId, threads);
    if (mine.awaitsAnswer && !mine.isBusy) await catchUp(mine);
  } catch (error) {
    byId("problem").textContent = error.message;
  }
}

function caseCard({ number, title, status, priority, notes }) {
  return el(
    "li.case",
    { ariaLabel: `Case ${number}` },
    el("header", {}, el("span.hint", {}, `${number} · ${priority} priority`), badge(status)),
    el("h3", {}, title),
    ...notes.map((note) => el("p.note", {}, note)),
  );
}

function showInbox(user, inbox) {
  async function decideAsApprover({ id, metadata }, decision) {
    const { outcome } = await json(user, `chat/approvals/${id}`, decision);
    byId("inbox-status").textContent = `${metadata.action}: ${outcome}`;
    byId("inbox-title").focus();
    await refresh();
  }
  const boxes = () => inbox.map((asked) => confirmationBox(asked, (decision) => decideAsApprover(asked, decision)));
  draw(byId("inbox-list"), inbox, () => (inbox.length ? boxes() : [el("p.empty", {}, "Nothing waits for you.")]));
  for (const count of document.querySelectorAll(".count")) count.textContent = inbox.length || "";
}

function showThreads(current, threads) {
  const listed = threads.map(({ id, title }) => ({ value: id, text: title, selected: id === current }));
  if (!listed.some(({ selected }) => selected)) listed.unshift({ value: current, text: "New conversation", selected: true });
  draw(byId("threads"), listed, () => listed.map((option) => el("option", option)));
}

function userChoice({ id, name, roles }, chosen) {
  const radio = el("input.unseen", { type: "radio", name: "user", checked: id === chosen, onchange: () => open(id) });
  return el("label", {}, radio, el("b", {}, name), " ", el("span", {}, roles.join(", ")));
}

byId("model").textContent = setup.model
  ? `The model is ${setup.model}.`
  : "The model is scripted, and knows only the prompts below. For a free chat, set OPENAI_API_KEY.";
if (setup.title) {
  // `mentorgraph chat --web` serves someone's own app, which has no cases.
  document.title = setup.title;
  document.querySelector("h1").replaceChildren(setup.title);
  byId("message").placeholder = "";
  for (const part of document.querySelectorAll("#cases, #model, #views [value=cases]")) part.style.display = "none";
}
byId("new-chat").onclick = () => open(chat.user, crypto.randomUUID());
byId("threads").onchange = (event) => open(chat.user, event.target.value);
byId("composer").onsubmit = (event) => {
  event.preventDefault();
  say(byId("message").value, () => (byId("message").value = ""));
};
for (const tab of byId("views").children) {
  tab.onclick = () => {
    document.body.dataset.view = tab.value;
    for (const other of byId("views").children) other.ariaPressed = other === tab;
  };
}

const firstUser = sessionStorage.getItem("user") ?? setup.users[0].id;
byId("users").append(...setup.users.map((user) => userChoice(user, firstUser)));
await open(firstUser);
setInterval(() => document.hidden || refresh(), POLL_MS);
