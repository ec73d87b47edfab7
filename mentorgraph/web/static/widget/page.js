// What the page gives a conversation: files, context and tools of its own.

import { Problem } from "./client.js";

/** @import { Call, Fields, PageTool } from "./types.js" */

/** A note that outlives a reload of this tab. A page that may not store anything goes without. */
export function tabNote(/** @type {string} */ key, /** @type {string | undefined} */ value = undefined) {
  try {
    if (value !== undefined) sessionStorage.setItem(`mentorgraph ${key}`, value);
    return sessionStorage.getItem(`mentorgraph ${key}`);
  } catch {
    return null;
  }
}

/** A file as a part of an AG-UI message. */
export async function asPart(/** @type {File} */ file) {
  const url = await new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(new Problem("unreadable"));
    reader.readAsDataURL(file);
  });
  const source = { type: "data", value: url.split(",")[1] ?? "", mimeType: file.type || "text/plain" };
  return { type: file.type.startsWith("image/") ? "image" : "document", source, metadata: { filename: file.name } };
}

export function saveFile(/** @type {Blob} */ blob, /** @type {string} */ name) {
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

/** The fields of a run that say what is on screen, and what the page can do. */
export async function describePage(/** @type {Fields | (() => Fields)} */ context, /** @type {PageTool[]} */ tools) {
  const entries = Object.entries((typeof context === "function" ? await context() : context) ?? {});
  return {
    context: entries
      .filter(([, value]) => value !== undefined)
      .map(([description, value]) => ({ description, value: asText(value) })),
    tools: tools.map(({ name, description, parameters }) => ({ name, description, parameters })),
  };
}

/** Run one of the page's tools, and give its result as text. A tool that leaves the page is not run again on the next. */
export async function runTool(/** @type {Call} */ call, /** @type {PageTool[]} */ tools) {
  if (tabNote("tool") === call.id) return `The page is now ${location.pathname}.`;
  tabNote("tool", call.id);
  try {
    const tool = tools.find(({ name }) => name === call.action);
    return tool ? asText((await tool.handler(call.args)) ?? "Done.") : "This page does not have that tool.";
  } catch (error) {
    reportError(error);
    return "The page could not do that.";
  }
}

function asText(/** @type {unknown} */ value) {
  return typeof value === "string" ? value : JSON.stringify(value);
}
