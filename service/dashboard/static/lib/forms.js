// Controls, and forms that show their own progress and errors.

import { dialog, fill, h } from "./dom.js";
import { needs, notice, prose } from "./parts.js";

let fields = 0;

export function field(label, control, help) {
  control.id = `field-${++fields}`;
  if (help) control.setAttribute("aria-describedby", `${control.id}-help`);
  return h(
    "div",
    { class: "field" },
    h("label", { for: control.id }, label),
    control,
    help && h("small", { id: `${control.id}-help` }, prose(help)),
  );
}

export const grid = (...children) => h("div", { class: "fields" }, children);

/** Each option is a value or a pair of a value and its label. */
export function select(options, chosen, attributes = {}) {
  const pairs = options.map((option) => (Array.isArray(option) ? option : [option, option]));
  const option = ([value, label]) =>
    h("option", { value: String(value), selected: String(value) === String(chosen) }, label);
  return h("select", attributes, pairs.map(option));
}

/** A select for a toolbar, with no visible label. */
export const chooser = (label, options, chosen, choose) =>
  select(options, chosen, { "aria-label": label, title: label, onchange: (event) => choose(event.target.value) });

/** Any number of names out of a list. `read()` gives those that are ticked. */
export function ticks(label, names, ticked) {
  const boxes = names.map((name) => h("input", { type: "checkbox", value: name, checked: ticked?.includes(name) }));
  const element = h(
    "fieldset",
    { class: "field" },
    h("legend", {}, label),
    h(
      "div",
      { class: "ticks" },
      boxes.map((box) => h("label", {}, box, box.value)),
    ),
  );
  return Object.assign(element, { read: () => boxes.filter((box) => box.checked).map((box) => box.value) });
}

/** Run a button's task once at a time. The button is not disabled, since that would drop the keyboard's focus. */
async function busy(button, task, onError) {
  if (button.ariaBusy) return;
  button.ariaBusy = "true";
  try {
    await task();
  } catch (error) {
    onError(error);
  }
  button.ariaBusy = null;
}

export function form({ label, submit, kind = "primary", beside }, ...children) {
  const button = h("button", { class: kind }, label);
  const outcome = h("div", { class: "outcome" });
  const onsubmit = (event) => {
    event.preventDefault();
    fill(outcome);
    busy(button, submit, (error) => fill(outcome, notice("bad", error.message)));
  };
  return h("form", { onsubmit }, children, outcome, h("div", { class: "actions" }, button, beside));
}

export const plainButton = (label, onclick, kind = "") => h("button", { type: "button", class: kind, onclick }, label);

/** A form in a dialog, which closes when it succeeds. */
export function formDialog(title, { submit, ...options }, ...children) {
  const beside = plainButton("Back", () => box.close());
  const box = dialog(title, form({ ...options, beside, submit: () => submit().then(() => box.close()) }, children));
  return beside;
}

/** A button that calls the API at once. */
export function action(label, task, kind) {
  const explain = (error) => {
    const box = dialog(
      "That did not work",
      notice("bad", error.message),
      plainButton("Close", () => box.close()),
    );
  };
  const button = plainButton(label, () => busy(button, task, explain), kind);
  return button;
}

/** A button that asks before it destroys something. */
export function destructive(label, question, consequence, submit) {
  const ask = () => formDialog(question, { label, submit, kind: "danger" }, h("p", {}, consequence)).focus();
  return needs("admin", plainButton(label, ask));
}
