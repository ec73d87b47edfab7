// The calls of one batch, for a person to approve, edit or reject. Several are a checklist.

import { Card } from "./card.js";
import { Field } from "./form.js";
import { icon } from "./icons.js";
import { html, nothing } from "./libraries.js";
import { changesView, plain, valueView } from "./values.js";

/** @import { Fields, Interrupt, Resume } from "./types.js" */

const may = (/** @type {Interrupt} */ asked, /** @type {string} */ decision) =>
  asked.metadata.allowedDecisions.includes(decision);

export class Confirmation extends Card {
  /** The calls that this person may approve. The others wait for someone else. */
  #own = this.interrupts.filter((asked) => may(asked, "approve"));
  #ticked = new Set(this.#own);
  /** @type {Map<Interrupt, Field>} */
  #edits = new Map();
  #isRejecting = false;
  #reason = "";

  view() {
    const { words } = this.host;
    const [{ metadata: first }] = this.interrupts;
    const count = this.interrupts.length;
    const isForApprover = this.#own.some((asked) => asked.metadata.approverRoles.length);
    let heading = words.say(count > 1 ? "confirmMany" : "confirmOne", { count });
    if (isForApprover) heading = words.say("asks", { name: first.requester?.name ?? first.requester?.id });
    if (!this.#own.length) heading = words.say("waitsFor", { roles: words.oneOf(first.approverRoles) });

    const body = html`
      ${isForApprover && first.userMessage ? html`<blockquote dir="auto">${first.userMessage}</blockquote>` : nothing}
      ${this.#own.length > 1 ? this.#selectAll() : nothing}
      <ul class="entries">${this.interrupts.map((asked) => this.#entry(asked))}</ul>`;
    const needsReason = this.#isRejecting || this.#ticked.size < this.#own.length;
    const buttons = html`${needsReason ? this.#reasonField() : nothing}${this.#buttons()}`;
    return this.frame(this.#own.length ? "shield" : "clock", heading, body, buttons, () => this.#decide());
  }

  #selectAll() {
    const isAll = this.#ticked.size === this.#own.length;
    const toggle = () => this.#tick(this.#own, !isAll);
    return html`
      <label class="tick all">
        <input type="checkbox" .checked=${isAll} .indeterminate=${!isAll && this.#ticked.size > 0} ?disabled=${this.#isRejecting} @change=${toggle}>
        ${this.host.words.say("selectAll")}
      </label>`;
  }

  #entry(/** @type {Interrupt} */ asked) {
    const { words } = this.host;
    const { action, args, sources, before, after, warnings, verdict, approverRoles } = asked.metadata;
    const [edit, isTicked, isOwn] = [this.#edits.get(asked), this.#ticked.has(asked), may(asked, "approve")];
    const isListed = isOwn && this.#own.length > 1;
    const [label, description] = [words.label(action), asked.message ?? ""];
    // An endpoint with no docstring is described by its own name.
    const kind = label.toLowerCase() === description.toLowerCase() ? "" : html`<small>${label}</small>`;
    const title = html`<span id="${this.id}-${asked.id}">${kind} <span class="description">${plain(description)}</span></span>`;
    const tick = html`<input type="checkbox" .checked=${isTicked} ?disabled=${this.#isRejecting} @change=${() => this.#tick([asked], !isTicked)}>`;
    const editButton = html`
      <button type="button" class="quiet link" aria-describedby="${this.id}-${asked.id}" @click=${() => this.#toggleEdit(asked)}>
        ${words.say(edit ? "cancelEdit" : "edit")}
      </button>`;
    const details = edit
      ? html`<div class="fields" id=${edit.id}>${edit.view(words, () => this.host.update())}</div>`
      : html`${Object.keys(args).length ? valueView(words, args, sources) : nothing}${changesView(words, before, after)}`;
    return html`
      <li class="entry ${isListed ? "listed" : ""} ${isOwn && !isTicked ? "unticked" : ""}">
        <div class="top">
          ${isListed ? html`<label class="tick">${tick}${title}</label>` : title}
          ${may(asked, "edit") && isTicked && !this.#isRejecting && Object.keys(asked.metadata.argsSchema?.properties ?? args).length ? editButton : nothing}
        </div>
        ${details}
        ${warnings.map((warning) => html`<p class="notice">${icon("warning")}<span>${warning}</span></p>`)}
        ${verdict && isOwn ? html`<p class="remark"><b>${words.say("reviewApproved", { team: words.label(verdict.agent) })}</b> ${verdict.reason}</p>` : nothing}
        ${this.#own.length && !isOwn ? html`<p class="hint">${words.say("waitsFor", { roles: words.oneOf(approverRoles) })}</p>` : nothing}
      </li>`;
  }

  #reasonField() {
    const onInput = ({ target }) => {
      this.#reason = target.value;
    };
    return html`
      <div class="field reason">
        <label for="${this.id}-reason">${this.host.words.say("reason")}</label>
        <input id="${this.id}-reason" maxlength="2000" autocomplete="off" .value=${this.#reason} @input=${onInput}>
      </div>`;
  }

  #buttons() {
    const { words } = this.host;
    const [count, rest] = [this.#ticked.size, this.#own.length - this.#ticked.size];
    const reject = words.say(!this.#own.length ? "withdraw" : this.interrupts.length > 1 ? "rejectAll" : "reject");
    if (this.#isRejecting) {
      const back = html`<button type="button" @click=${() => this.#setRejecting(false)}>${words.say("back")}</button>`;
      return html`<button class="danger">${reject}</button>${back}`;
    }
    let approve = this.#edits.size ? "saveAndApprove" : "approve";
    if (this.#own.length > 1) approve = rest ? "approveSome" : "approveAll";
    return html`
      ${this.#own.length ? html`<button class="primary" ?disabled=${!count}>${words.say(approve, { count, rest })}</button>` : nothing}
      <button type="button" @click=${() => this.#setRejecting(true)}>${reject}</button>`;
  }

  #tick(/** @type {Interrupt[]} */ calls, /** @type {boolean} */ isTicked) {
    for (const asked of calls) this.#ticked[isTicked ? "add" : "delete"](asked);
    this.host.draw();
  }

  #toggleEdit(/** @type {Interrupt} */ asked) {
    this.problem = null;
    if (this.#edits.delete(asked)) return this.host.update();
    const field = new Field({ properties: {}, ...asked.metadata.argsSchema, type: "object" }, asked.metadata.args);
    this.#edits.set(asked, field);
    this.focusOn(`#${field.id} :is(input, select, textarea)`);
  }

  #setRejecting(/** @type {boolean} */ isRejecting) {
    [this.#isRejecting, this.problem] = [isRejecting, null];
    this.focusOn(isRejecting ? ".reason input" : "");
  }

  #decide() {
    const approved = this.#isRejecting ? new Set() : this.#ticked;
    /** @returns {Fields} */
    const payload = (/** @type {Interrupt} */ asked) => {
      const edit = this.#edits.get(asked);
      if (!approved.has(asked)) return { type: "reject", message: this.#reason.trim() };
      return edit?.isChanged ? { type: "edit", edited_action: { args: edit.read() } } : { type: "approve" };
    };
    const decided = this.#isRejecting ? this.interrupts : this.#own;
    /** @type {Resume[]} */
    const resume = decided.map((asked) => ({ interruptId: asked.id, status: "resolved", payload: payload(asked) }));
    const edits = [...this.#edits].filter(([asked, edit]) => approved.has(asked) && edit.isChanged);
    return this.submit(
      resume,
      edits.map(([, edit]) => edit),
    );
  }
}
