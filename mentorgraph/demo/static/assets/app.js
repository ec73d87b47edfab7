// The page around the two elements: the switch between users, and the list of cases.

/** @type {(selector: string, within?: ParentNode) => any} */
const find = (selector, within = document) => within.querySelector(selector);
const copyOf = (/** @type {string} */ template) => find(template).content.firstElementChild.cloneNode(true);
const read = async (/** @type {string} */ path) => (await fetch(`/api/${path}`)).json();

const setup = await read("setup");
const [chat, inbox] = ["mentor-chat", "mentor-inbox"].map((name) => /** @type {any} */ (document.createElement(name)));
let user = setup.users.find(({ id }) => id === sessionStorage.getItem("user")) ?? setup.users[0];

function become(next) {
  user = next;
  sessionStorage.setItem("user", user.id);
  for (const element of [chat, inbox]) element.setAttribute("user", user.id);
  const prompts = setup.prompts.filter((prompt) => prompt.user === user.id).map(({ text }) => text);
  chat.suggestions = prompts.slice(0, 3);
  const buttons = prompts.map((text) => {
    const onclick = () => {
      show("chat");
      chat.send(text);
    };
    return Object.assign(document.createElement("button"), { textContent: text, onclick });
  });
  find("#prompts div").replaceChildren(...buttons);
}

/** A phone has room for one section at a time. */
function show(/** @type {string} */ view) {
  document.body.dataset.view = view;
  for (const button of find("nav").children) button.ariaPressed = String(button.value === view);
}

async function showCases() {
  const rows = (await read("cases")).map(({ number, title, status, priority, notes }) => {
    const row = Object.assign(copyOf("#case"), { ariaLabel: `Case ${number}` });
    find(".number", row).textContent = number;
    find("b", row).textContent = title;
    find(".status", row).textContent = row.dataset.status = status;
    find("small", row).textContent = [`${priority} priority`, ...notes.slice(-1)].join(" · ");
    return row;
  });
  find("#cases ul").replaceChildren(...rows);
}

// The user travels in a header, which only a demo may believe.
chat.headers = inbox.headers = () => ({ "X-Demo-User": user.id });
become(user);
find("#chat").append(chat);
find("#inbox").append(inbox);

for (const one of setup.users) {
  const label = copyOf("#user");
  Object.assign(find("input", label), { checked: one === user, onchange: () => become(one) });
  find("b", label).textContent = one.name;
  find("small", label).textContent = one.roles.join(", ");
  find("#users").append(label);
}
for (const button of find("nav").children) button.onclick = () => show(button.value);
inbox.addEventListener("mentor-waiting", ({ detail }) => find("#waiting").replaceChildren(detail.count || ""));

if (setup.title) {
  document.title = find("#name").textContent = setup.title;
  document.body.classList.add("chat-only");
} else {
  const scripted = "The model is scripted, and knows only these. Everything else is real.";
  find("#model").textContent = setup.model ? `The model is ${setup.model}, so you can ask anything.` : scripted;
  if (!setup.model) chat.texts = { promise: "The model is scripted, so pick one of its requests." };
  document.addEventListener("mentor-write", showCases);
  addEventListener("focus", showCases);
  await showCases();
}

export {};
