// Defines <mentor-chat> and <mentor-inbox>.

import { MentorChat } from "./widget/chat.js";
import { MentorInbox } from "./widget/inbox.js";

export { TEXTS } from "./widget/words.js";

// A page that has two routers loads this twice.
if (!customElements.get("mentor-chat")) {
  customElements.define("mentor-chat", MentorChat);
  customElements.define("mentor-inbox", MentorInbox);
}
