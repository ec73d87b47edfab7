// A model's Markdown as nodes that can run no script and load nothing.

import { DOMPurify, Marked } from "./libraries.js";

// Beyond this, a hostile text could keep the parser busy for seconds.
const MAX_CHARS = 30_000;

const SANITISING = {
  ALLOWED_TAGS:
    "p br hr a em strong del code pre blockquote ul ol li h1 h2 h3 h4 h5 h6 table thead tbody tr th td".split(" "),
  ALLOWED_ATTR: ["href", "align", "start"],
  ALLOW_ARIA_ATTR: false,
  ALLOW_DATA_ATTR: false,
};

const asText = (/** @type {string} */ text) => text.replace(/[&<>"']/g, (sign) => `&#${sign.charCodeAt(0)};`);

const parser = new Marked({
  breaks: true,
  renderer: {
    html: ({ text }) => asText(text),
    // Loading an image would send whatever a model put in its address to a stranger.
    image: ({ text, href }) => asText(text || href),
    checkbox: ({ checked }) => (checked ? "☑ " : "☐ "),
  },
});

export function markdown(/** @type {string} */ text) {
  const box = Object.assign(document.createElement("div"), { className: "markdown" });
  try {
    if (text.length > MAX_CHARS) throw new RangeError("The text is too long.");
    const parsed = parser.parse(text, { async: false });
    box.append(DOMPurify.sanitize(parsed, { ...SANITISING, RETURN_DOM_FRAGMENT: true }) ?? "");
  } catch {
    box.classList.add("plain");
    box.textContent = text;
  }
  for (const link of box.querySelectorAll("a")) {
    if (!["http:", "https:", "mailto:"].includes(link.protocol)) link.removeAttribute("href");
    Object.assign(link, { target: "_blank", rel: "noopener noreferrer", title: link.href });
  }
  for (const wide of box.querySelectorAll("table, pre")) wide.setAttribute("tabindex", "0");
  return box;
}
