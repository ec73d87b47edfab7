// Requests to the router. Whatever goes wrong is thrown as a Problem.

/** @import { Fields, Json } from "./types.js" */

const READ_SECONDS = 20;
// The router sends a line every 15 seconds, however silent the run.
const SILENT_SECONDS = 45;
const CODES = {
  401: "signedOut",
  403: "access_denied",
  413: "tooLarge",
  502: "offline",
  503: "offline",
  504: "offline",
};

export class Problem extends Error {
  /** `code` names one of the texts, or is the router's code for a refusal. */
  constructor(/** @type {string} */ code, message = code, retryAfter = 0) {
    super(message);
    this.code = code;
    this.retryAfter = retryAfter;
  }

  /** Anything else that is thrown around a request is the network's doing. */
  static from(/** @type {unknown} */ error) {
    return error instanceof Problem ? error : new Problem("offline");
  }
}

/** `crypto.randomUUID` is missing from pages that are served over plain HTTP. */
export function newId() {
  return Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) => byte.toString(16).padStart(2, "0")).join("");
}

export class Client {
  #credentials;
  #headers;

  /**
   * @param {string} endpoint
   * @param {RequestCredentials} credentials
   * @param {() => HeadersInit | undefined | Promise<HeadersInit | undefined>} headers
   */
  constructor(endpoint, credentials, headers) {
    this.endpoint = endpoint;
    this.#credentials = credentials;
    this.#headers = headers;
  }

  /** @returns {Promise<Json>} */
  async read(/** @type {string} */ path, /** @type {Fields} */ query = {}) {
    const signal = AbortSignal.timeout(READ_SECONDS * 1000);
    return (await this.#request(`${path}?${new URLSearchParams(query)}`, { signal })).json();
  }

  async download(/** @type {string} */ path, /** @type {Fields} */ query) {
    return (await this.#request(`${path}?${new URLSearchParams(query)}`, {})).blob();
  }

  /** @returns {Promise<Json>} */
  async post(/** @type {string} */ path, /** @type {Fields} */ body) {
    return (await this.#request(path, { method: "POST", body: JSON.stringify(body) })).json();
  }

  /** A run's AG-UI events, as they arrive. A stream that ends before its run does is a lost connection. */
  async *run(/** @type {Fields} */ input, /** @type {AbortSignal} */ signal) {
    const body = JSON.stringify({ runId: newId(), messages: [], ...input });
    const response = await this.#request("run", { method: "POST", body, signal });
    const reader = (response.body ?? new Blob().stream()).pipeThrough(new TextDecoderStream()).getReader();
    let rest = "";
    while (true) {
      const watchdog = setTimeout(() => reader.cancel(), SILENT_SECONDS * 1000);
      const { done, value } = await reader.read().finally(() => clearTimeout(watchdog));
      if (done) throw new Problem("offline");
      const lines = value.split("\n");
      lines[0] = rest + lines[0];
      rest = lines.pop() ?? "";
      for (const line of lines.filter((line) => line.startsWith("data:"))) {
        const event = JSON.parse(line.slice("data:".length));
        if (event.type === "RUN_ERROR") throw new Problem(event.code);
        yield event;
        if (event.type === "RUN_FINISHED") return;
      }
    }
  }

  async #request(/** @type {string} */ path, /** @type {RequestInit} */ options) {
    const headers = new Headers(await this.#headers());
    if (options.body) headers.set("Content-Type", "application/json");
    const response = await fetch(`${this.endpoint}/${path}`, { ...options, headers, credentials: this.#credentials });
    // A host whose session has ended may answer with its sign-in page.
    if (response.redirected) throw new Problem("signedOut");
    if (response.ok) return response;
    const { code, detail, retryAfter } = await response.json().catch(() => ({}));
    throw new Problem(CODES[response.status] ?? code ?? "serverError", detail, retryAfter);
  }
}
