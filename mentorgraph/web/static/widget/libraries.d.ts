export { default as DOMPurify } from "dompurify";
export { html, nothing, render } from "lit-html";
export { repeat } from "lit-html/directives/repeat.js";
export { Marked } from "marked";
