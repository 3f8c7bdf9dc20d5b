// An answer as it streams in. Code blocks, headings, quotes, emphasis, code and links are marked; the rest stays as written.

import { make } from "./dom.js";

const MARKED = /(`[^`]{1,500}`|\*\*[^*]{1,500}\*\*|(?<![\w*])\*[^*\s][^*]{0,500}\*(?![\w*])|https?:\/\/(?:[!#-&+-;=?-Z^-z|~]|\([\w-]*\))*(?:[\w/]|\([\w-]*\)))/;

/** @param {string} text */
function spans(text) {
  // A link shows where it leads, and nothing is fetched until it is tapped.
  return text.replace(/\[([^\]]{1,200})\]\((?=https?:)/g, "$1 (").split(MARKED).map((part, place) => {
    if (place % 2 === 0) return part;
    if (part[0] === "`") return make("code", "", part.slice(1, -1));
    if (part[0] === "*") return part[1] === "*" ? make("b", "", part.slice(2, -2)) : make("i", "", part.slice(1, -1));
    return Object.assign(make("a", "", part), { href: part, target: "_blank", rel: "noopener noreferrer" });
  });
}

export class Prose {
  node = make("div", "prose");
  /** The line that has not ended yet. Those before it are drawn only once. */
  /** @type {HTMLElement} */
  #open = make("p");
  #rest = "";
  /** @type {{fence: string, node: HTMLElement} | undefined} */
  #block;

  /** @param {string} text */
  add(text) {
    const lines = (this.#rest + text).split("\n");
    this.#rest = lines.pop() ?? "";
    this.#open.remove();
    for (const line of lines) this.#addLine(line.replace(/\r$/, ""));
    this.#open = this.#view(this.#rest);
    if (this.#rest && !/^\s*`{3}/.test(this.#rest)) (this.#block?.node ?? this.node).append(this.#open);
  }

  /** @param {string} line */
  #addLine(line) {
    const fence = /^\s*(`{3,})[^`]*$/.exec(line)?.[1];
    if (this.#block && fence === line.trim() && fence.length >= this.#block.fence.length) this.#block = undefined;
    else if (fence && !this.#block) this.#block = { fence, node: this.node.appendChild(make("pre")) };
    else (this.#block?.node ?? this.node).append(this.#view(line));
  }

  /** @param {string} line */
  #view(line) {
    const heading = /^#{1,6} (.*)/.exec(line)?.[1];
    if (this.#block) return make("p", "", line || " ");
    if (line.startsWith("> ")) return make("p", "quote", ...spans(line.slice(2)));
    if (heading) return make("h3", "", ...spans(heading));
    return make("p", /^\s*\|/.test(line) ? "row" : "", ...spans(line.replace(/^(\s*)[-*] /, "$1• ")));
  }
}
