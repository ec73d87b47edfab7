// <mentor-inbox>: what waits for this person's approval.

import { keyOf } from "./card.js";
import { Problem } from "./client.js";
import { Confirmation } from "./confirmation.js";
import { MentorElement } from "./element.js";
import { icon } from "./icons.js";
import { html, nothing, repeat } from "./libraries.js";

/** @import { Interrupt, Resume } from "./types.js" */

const PAGE_BATCHES = 20;

export class MentorInbox extends MentorElement {
  /** @type {Confirmation[] | null} */
  #cards = null;
  /** @type {Problem | null} */
  #trouble = null;
  #limit = PAGE_BATCHES;
  #hasMore = false;
  #status = "";
  #version = 0;

  restart() {
    [this.#cards, this.#trouble, this.#status, this.#limit] = [null, null, "", PAGE_BATCHES];
    this.#version++;
  }

  secondsToNextLoad() {
    return this.#trouble?.code === "offline" ? 3 : 10;
  }

  async load() {
    const version = ++this.#version;
    const waiting = await this.client.read("approvals", { limit: this.#limit + 1 }).catch(Problem.from);
    if (version !== this.#version) return;
    this.#trouble = waiting instanceof Problem ? waiting : null;
    if (this.#trouble?.code === "signedOut") this.#cards = null;
    if (this.#trouble) return;
    const batches = [...Map.groupBy(/** @type {Interrupt[]} */ (waiting), (asked) => asked.metadata.batchId).values()];
    const before = new Map(this.#cards?.map((card) => [card.key, card]));
    const newCard = (/** @type {Interrupt[]} */ batch) =>
      new Confirmation(this, batch, (resume) => this.#decide(batch, resume));
    const count = this.#cards?.length;
    this.#hasMore = batches.length > this.#limit;
    this.#cards = batches.slice(0, this.#limit).map((batch) => before.get(keyOf(batch)) ?? newCard(batch));
    if (count !== this.#cards.length)
      this.emit("mentor-waiting", { count: this.#cards.length, hasMore: this.#hasMore });
  }

  view() {
    const { words } = this;
    const cards = this.#cards ?? [];
    const showMore = () => {
      this.#limit += PAGE_BATCHES;
      this.refresh();
    };
    return html`
      <section class="inbox" part="inbox" aria-labelledby="title">
        <h2 id="title" part="title" tabindex="-1">
          ${words.say("inbox")} ${cards.length ? html`<span class="count">${cards.length}${this.#hasMore ? "+" : ""}</span>` : nothing}
        </h2>
        <p class="status" role="status">${this.#status}</p>
        <p class="problem" role="alert">${this.#trouble ? words.problem(this.#trouble) : nothing}</p>
        ${repeat(
          cards,
          (card) => card.key,
          (card) => card.view(),
        )}
        ${this.#cards?.length === 0 ? html`<p class="nothing">${icon("done")}${words.say("emptyInbox")}</p>` : nothing}
        ${this.#hasMore ? html`<button @click=${showMore}>${words.say("showMore")}</button>` : nothing}
      </section>`;
  }

  async #decide(/** @type {Interrupt[]} */ batch, /** @type {Resume[]} */ resume) {
    const { words, client } = this;
    const answer = await client.post("approvals", { resume }).catch(Problem.from);
    if (client !== this.client) return;
    if (answer instanceof Problem && answer.code !== "stale") throw answer;
    const lines = new Map();
    for (const { id, metadata } of answer instanceof Problem ? [] : batch) {
      const outcome = ["pending", "approved", "reviewing"].includes(answer.outcomes[id])
        ? "waiting"
        : answer.outcomes[id];
      const line = `${words.label(metadata.action)}: ${words.say(outcome)}`;
      lines.set(line, (lines.get(line) ?? 0) + 1);
      const args = resume.find(({ interruptId }) => interruptId === id)?.payload.edited_action?.args ?? metadata.args;
      if (["done", "unknown"].includes(outcome)) {
        this.emit("mentor-write", { action: metadata.action, args: JSON.parse(JSON.stringify(args)), outcome });
      }
    }
    const told = [...lines].map(([line, count]) => (count > 1 ? `${line} (${count})` : line));
    this.#status = told.join(" · ") || words.say("noLongerWaits");
    this.tellOthers();
    await this.refresh();
    if (this.matches(":focus-within") || document.activeElement === document.body) this.focusOn("h2");
  }
}
