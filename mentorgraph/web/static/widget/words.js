// Every word that the elements show. An element's `texts` replaces any of them by name.

export const TEXTS = {
  // The chat.
  title: "Assistant",
  greeting: "How can I help?",
  promise: "You can check a change before it is made, and see what was done.",
  openChat: "Open the assistant",
  closeChat: "Close the assistant",
  newChat: "New conversation",
  conversations: "Conversations",
  noConversations: "No conversations yet.",
  untitled: "Untitled",
  waiting: "Waiting",
  countWaiting: "{count} waiting",
  messages: "Messages",
  earlier: "Show earlier messages",
  you: "You",
  message: "Message",
  placeholder: "Write a message",
  send: "Send",
  stop: "Stop",
  attach: "Attach files",
  removeNamed: "Remove {name}",
  working: "Working…",
  setsAside: "If you send a message, what waits above is set aside and does not run.",
  unanswered: "This message has no answer yet.",
  tryAgain: "Try again",

  // What ran.
  handoff: "Passed to {agent}",
  reviewApproved: "{team} approved",
  reviewRefused: "{team} did not approve",
  done: "Done",
  failed: "Failed",
  refused: "Refused",
  invalid: "Not valid",
  rejected: "Rejected",
  expired: "Expired",
  unknown: "Outcome unknown",
  running: "Running",
  withdrawn: "Withdrawn",
  set_aside: "Set aside",
  edited: "Edited",
  approvedBy: "Approved by {name}",
  rejectedBy: "Rejected by {name}",
  because: "Reason: {reason}",
  result: "Result of {action}",
  moreRows: "{count} more rows are not shown.",
  yes: "Yes",
  no: "No",
  none: "None",
  empty: "Empty",

  // Confirmations and questions.
  confirmOne: "Confirm this change",
  confirmMany: "Confirm {count} changes",
  waitsFor: "Waiting for approval by {roles}",
  asks: "{name} asks for approval",
  selectAll: "Select all",
  before: "Before",
  after: "After",
  fromText: "From a result’s text",
  fromNowhere: "Source unknown",
  approve: "Approve",
  approveAll: "Approve all {count}",
  approveSome: "Approve {count}, reject {rest}",
  saveAndApprove: "Save and approve",
  edit: "Edit",
  cancelEdit: "Cancel edit",
  reject: "Reject",
  rejectAll: "Reject all",
  withdraw: "Withdraw",
  reason: "Reason (optional)",
  back: "Back",
  question: "A question for you",
  answer: "Answer",
  sendAnswer: "Send answer",
  add: "Add",
  required: "Fill this in.",
  notNumber: "Enter a number.",
  notWhole: "Enter a whole number.",
  notJson: "Enter valid JSON.",
  alreadyApproved: "Already approved.",
  alreadyRejected: "Already rejected.",
  noLongerWaits: "This is no longer waiting.",

  // The inbox.
  inbox: "Approvals",
  emptyInbox: "Nothing is waiting for you.",
  showMore: "Show more",

  // Problems.
  offline: "The connection was lost. Reconnecting…",
  signedOut: "Sign in to continue.",
  access_denied: "You do not have access to this.",
  approval_pending: "A request is waiting for approval. Withdraw it, or start a new conversation.",
  busy: "The assistant is still working on this conversation. Try again in a moment.",
  limit_reached: "You have reached your limit. Try again {when}.",
  tooLarge: "That is too large to send.",
  unreadable: "A file could not be read.",
  model_error: "The assistant did not answer.",
  serverError: "Something went wrong. Please try again.",

  /** @type {Record<string, string>} Words for the app's own names: actions, arguments, columns, agents and roles. */
  labels: {},
};

export class Words {
  #texts;

  /** @param {Partial<typeof TEXTS>} replaced */
  constructor(replaced, locale = "") {
    this.#texts = { ...TEXTS, ...replaced };
    this.locale = usableLocale(locale);
  }

  /** One of the texts, with its `{names}` filled in. */
  say(/** @type {string} */ name, values = {}) {
    return String(this.#texts[name] ?? name).replace(/\{(\w+)\}/g, (whole, key) => values[key] ?? whole);
  }

  /** A name from the app's code in ordinary words: close_case and CloseCase are both "Close case". */
  label(/** @type {string} */ name) {
    if (Object.hasOwn(this.#texts.labels, name)) return this.#texts.labels[name];
    const words = name.replace(/(\p{Ll})(\p{Lu})/gu, "$1 $2").split(/[_.\s]+/);
    const text = words.map((word) => (/^\p{Lu}{2}/u.test(word) ? word : word.toLowerCase())).join(" ");
    return text.trim().replace(/^./u, (first) => first.toUpperCase()) || name;
  }

  oneOf(/** @type {string[]} */ names) {
    return new Intl.ListFormat(this.locale, { type: "disjunction" }).format(names.map((name) => this.label(name)));
  }

  time(/** @type {string} */ moment) {
    return new Date(moment).toLocaleString(this.locale, { dateStyle: "medium", timeStyle: "short" });
  }

  /** What went wrong, for the user. Only a malformed input is told in the server's words, as they name the fault. */
  problem(/** @type {import("./client.js").Problem} */ { code, message, retryAfter }) {
    if (code === "invalid") return message;
    const [size, unit] = retryAfter > 5400 ? [3600, "hour"] : retryAfter > 90 ? [60, "minute"] : [1, "second"];
    const when = new Intl.RelativeTimeFormat(this.locale).format(
      Math.ceil(retryAfter / size),
      /** @type {Intl.RelativeTimeFormatUnit} */ (unit),
    );
    return this.say(code in TEXTS ? code : "serverError", { when });
  }
}

function usableLocale(/** @type {string} */ tag) {
  try {
    return Intl.getCanonicalLocales(tag)[0];
  } catch {
    return undefined;
  }
}
