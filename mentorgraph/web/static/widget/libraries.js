// The libraries in vendor/, which are unchanged copies of their npm packages' files.

export { default as DOMPurify } from "./vendor/dompurify/purify.es.mjs";
export { repeat } from "./vendor/lit-html/directives/repeat.js";
export { html, nothing, render } from "./vendor/lit-html/lit-html.js";
export { Marked } from "./vendor/marked/marked.esm.js";
