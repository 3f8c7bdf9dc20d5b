// A question, with its buttons where a thumb rests.

import { button, diffView, make } from "./dom.js";

/** A tap that was meant for what stood there before must not answer. */
const REACTION_MS = 500;

/** @param {import("./client.js").Question} question @param {(answer?: string) => unknown} answer */
export function questionView(question, answer) {
  const [about, choices, field] = [make("div", "about"), make("div", "choices"), make("input")];
  const view = make("fieldset", "question", about, field, choices);
  /** @param {string} label @param {string | undefined} value */
  const choice = (label, value, className = "") => button(label, className, () => answer(value));
  let submit = () => field.value && answer(field.value);
  if ("approval" in question) {
    const { tool, subject, reason, diff, rules } = question.approval;
    about.append(make("p", "", make("b", "", `Allow ${tool}?`), ` It ${reason}.`), make("pre", "", subject));
    if (diff) about.append(diffView(diff));
    if (rules.length) about.append(make("p", "dim", `Always saves ${rules.join(" ")}`));
    field.placeholder = "If not, say why";
    submit = () => answer(`no, ${field.value}`);
    choices.append(button("No", "", submit), ...(rules.length ? [choice("Always", "always")] : []), choice("Allow", "yes", "main"));
  } else {
    const title = "open" in question ? question.open.text : ("pick" in question ? question.pick : question.line).title;
    about.append(make("p", "", make("b", "", title)));
    if ("open" in question) about.append(...question.open.options.map((option) => choice(option, option, "option")));
    if ("pick" in question) about.append(...question.pick.choices.map((it) => choice(`${it.label}  ${it.note}`.trim(), it.value, "option")));
    field.hidden = "pick" in question && !question.pick.takes_other;
    field.type = "line" in question && question.line.is_secret ? "password" : "text";
    field.placeholder = "Your answer";
    choices.append(choice("Skip", undefined), ...(field.hidden ? [] : [button("Answer", "main", submit)]));
  }
  field.ariaLabel = field.placeholder;
  field.onkeydown = (key) => void (key.key === "Enter" && !key.isComposing && submit());
  view.disabled = true;
  setTimeout(() => (view.disabled = false), REACTION_MS);
  return view;
}
