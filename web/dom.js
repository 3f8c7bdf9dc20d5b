// Every text reaches the page through here, as a text node.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {string} className @param {(Node | string)[]} children
 */
export function make(tag, className = "", ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  for (const child of children) node.append(typeof child === "string" ? visible(child) : child);
  return node;
}

/** @param {string} label @param {string} className @param {() => unknown} press */
export function button(label, className, press) {
  return Object.assign(make("button", className, label), { type: "button", onclick: press });
}

/**
 * What would hide or reorder text is spelled out, since what is approved must be all of what runs.
 * @param {string} text
 */
export function visible(text) {
  const spell = (/** @type {string} */ letter) => `\\u{${letter.charCodeAt(0).toString(16)}}`;
  // oxlint-disable-next-line no-control-regex
  return text.replaceAll("\r\n", "\n").replace(/[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g, spell);
}

/** @param {string} diff */
export function diffView(diff) {
  const view = make("pre", "diff");
  for (const line of diff.trimEnd().split("\n")) {
    const isFile = /^(\+\+\+|--- a\/|diff --git )/.test(line);
    view.append(make("span", isFile ? "file" : { "+": "added", "-": "removed", "@": "dim" }[line[0]], line || " "));
  }
  return view;
}
