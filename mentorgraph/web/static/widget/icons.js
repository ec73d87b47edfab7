import { html } from "./libraries.js";

const RING = "M12 3a9 9 0 1 0 0 18a9 9 0 0 0 0-18";
const PATHS = {
  arrow: "M5 12h14M14 7l5 5l-5 5",
  attach: "M9 8v7a3 3 0 0 0 6 0V7a4 4 0 0 0-8 0v8a5.5 5.5 0 0 0 11 0V9",
  blocked: `${RING}M5.7 5.7l12.6 12.6`,
  chat: "M6 4h12a3 3 0 0 1 3 3v7a3 3 0 0 1-3 3h-6l-5 4v-4H6a3 3 0 0 1-3-3V7a3 3 0 0 1 3-3M8 9h8M8 12.5h5",
  clock: `${RING}M12 7v5l3 2`,
  close: "M6 6l12 12M18 6L6 18",
  done: `${RING}M8 12.5l3 3l5-6`,
  file: "M6 3h8l4 4v14H6zM14 3v4h4",
  list: "M4 6h16M4 12h16M4 18h10",
  plus: "M12 5v14M5 12h14",
  question: `${RING}M9.5 9.5a2.5 2.5 0 1 1 3.5 2.3c-1 .5-1 1-1 1.7M12 16.5v.1`,
  running: "M12 3a9 9 0 1 1-9 9",
  send: "M12 19V5M6 11l6-6l6 6",
  shield: "M12 3l8 3v6c0 4-3 7.5-8 9c-5-1.5-8-5-8-9V6zM9 12l2 2l4-4",
  stop: "M7 7h10v10H7z",
  warning: "M12 4l9.5 16h-19zM12 10v4M12 17v.1",
};

export function icon(/** @type {keyof typeof PATHS} */ name) {
  return html`<svg class="icon" data-name=${name} viewBox="0 0 24 24" aria-hidden="true"><path d=${PATHS[name]}></path></svg>`;
}

/** A button that shows only an icon. */
export function iconButton(/** @type {keyof typeof PATHS} */ name, /** @type {string} */ label, onClick) {
  return html`<button type="button" class="quiet square" title=${label} aria-label=${label} @click=${onClick}>${icon(name)}</button>`;
}
