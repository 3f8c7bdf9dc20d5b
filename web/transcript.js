// The conversation, drawn from its events.

import { diffView, make, visible } from "./dom.js";
import { Prose } from "./prose.js";

/** A phone's browser slows down on a page that only ever grows. */
const MAX_ITEMS = 600;
const MAX_LIVE_LETTERS = 2000;
const UPLOAD = /@"?\/[^@\n]*?\/spill\/[0-9a-f]{6}-[0-9a-f]{8}-([\w.-]*)"?/g;

export class Transcript {
  /** @type {Prose | undefined} */
  #prose;
  /** @type {Map<string, {node: HTMLDetailsElement, mark: HTMLElement, outcome: HTMLElement, output: HTMLElement}>} */
  #calls = new Map();

  /** @param {HTMLElement} node */
  constructor(node) {
    this.node = node;
  }

  clear() {
    this.node.replaceChildren();
    this.#calls.clear();
    this.#prose = undefined;
  }

  /** @param {HTMLElement} item */
  #add(item) {
    this.node.append(item);
    if (this.node.childElementCount > MAX_ITEMS) this.node.firstElementChild?.remove();
  }

  /** @param {string} className @param {string} text */
  remark(className, text) {
    this.#add(make("p", className, text));
  }

  /** @param {import("./client.js").SessionEvent} event */
  show(event) {
    if (event.type === "retry") this.#prose?.node.remove();
    if (["usage", "retry", "tool_call", "tool_start", "end"].includes(event.type)) this.#prose = undefined;
    switch (event.type) {
      case "opened":
        return this.clear();
      case "entered":
        return this.remark("mine", event.text.replace(UPLOAD, "[$1]").trim());
      case "text":
        if (!this.#prose && event.text) this.#add((this.#prose = new Prose()).node);
        return this.#prose?.add(event.text);
      case "tool_start":
        return this.#start(event.id, event.tool, event.subject);
      case "tool_output": {
        const call = this.#calls.get(event.id);
        if (!call) return;
        call.output.textContent = (call.output.textContent + visible(event.text)).slice(-MAX_LIVE_LETTERS);
        call.node.open = true;
        return;
      }
      case "tool_result": {
        const call = this.#calls.get(event.id);
        if (!call) return;
        this.#calls.delete(event.id);
        Object.assign(call.mark, event.is_error ? { textContent: "✗", className: "bad" } : { textContent: "✓", className: "good" });
        call.outcome.textContent = visible(event.summary);
        call.output.replaceWith(event.diff ? diffView(event.diff) : make("pre", "", event.output.trimEnd()));
        call.node.open = Boolean(event.diff) || ["!", "todo"].includes(call.node.dataset.tool ?? "");
        return;
      }
      case "notice":
        return this.remark("notice", event.message);
      case "retry":
        return this.remark("notice", `${event.reason}; starting again`);
      case "error":
        return this.remark("notice bad", event.message);
      case "report":
        return this.#report(event.report);
      case "end":
        if (event.stop_reason === "interrupted") this.remark("dim", "Stopped.");
    }
  }

  /** @param {string} id @param {string} tool @param {string} subject */
  #start(id, tool, subject) {
    const [mark, outcome, output] = [make("span", "busy", "•"), make("span", "dim"), make("pre", "live")];
    const title = make("summary", "", mark, make("b", "", tool), make("span", "subject", subject), outcome);
    const node = make("details", "", title, output);
    node.dataset.tool = tool;
    this.#calls.set(id, { node, mark, outcome, output });
    this.#add(node);
  }

  /** @param {import("./client.js").Report} report */
  #report(report) {
    if (report === "nothing") return;
    if ("text" in report) this.remark("", report.text);
    if ("diff" in report) this.#add(diffView(report.diff));
    if ("verbatim" in report) this.#add(make("pre", "", report.verbatim));
    if ("rows" in report) this.#add(make("dl", "", ...report.rows.flatMap(([name, value]) => [make("dt", "", name), make("dd", "", value)])));
  }
}
