// The pieces that pages are made of.

import { fill, h } from "./dom.js";
import { ago, setting } from "./format.js";
import { address, currentAddress } from "./navigation.js";

/** A message of the API's, with its `quoted` words set as code. */
export const prose = (text) => text.split(/`([^`]*)`/).map((part, i) => (i % 2 ? h("code", {}, part) : part));

export const link = (section, name, query) => h("a", { href: address(section, name, query) }, name);

export const linkButton = (label, href, kind = "primary") => h("a", { class: `button ${kind}`, href }, label);

/** Mark an element as one that only a key of this scope, or a wider one, is shown. */
export function needs(scope, element) {
  element.dataset.needs = scope;
  return element;
}

export const trainButton = (label, query, kind) =>
  needs("admin", linkButton(label, address("train", null, query), kind));

export const badge = (text, tone = "") => h("span", { class: `badge ${tone}` }, text);

export const moment = (iso) => h("time", { datetime: iso, title: iso && new Date(iso).toLocaleString() }, ago(iso));

export const heading = ({ title, badges, about, actions }) =>
  h(
    "header",
    { class: "heading" },
    h("div", {}, h("div", { class: "title" }, h("h1", {}, title), badges), about && h("p", {}, about)),
    actions && h("div", { class: "actions" }, actions),
  );

export const card = ({ title, about, actions }, ...children) =>
  h(
    "section",
    { class: "card", "aria-label": title },
    title &&
      h(
        "header",
        {},
        h("div", {}, h("h2", {}, title), about && h("p", {}, about)),
        actions && h("div", { class: "actions" }, actions),
      ),
    children,
  );

export const columns = (...children) => h("div", { class: "columns" }, children);

export const stats = (...items) => h("dl", { class: "stats" }, items);

export const stat = (label, value, note, tone = "") =>
  h("div", {}, h("dt", {}, label), h("dd", { class: tone }, value), note && h("dd", { class: "note" }, note));

/** Names beside values, from a list of pairs. */
export const facts = (pairs) =>
  h(
    "dl",
    { class: "facts" },
    pairs.map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value))),
  );

export const settingsList = (settings) =>
  facts(Object.entries(settings).map(([name, value]) => [name, setting(value)]));

export const fold = (summary, ...children) => h("details", {}, h("summary", {}, summary), children);

export const notice = (tone, text, ...more) =>
  h("div", { class: `notice ${tone}`, role: tone === "bad" && "alert" }, h("p", {}, prose(text)), more);

export const warnings = (texts = []) => texts.map((text) => notice("warn", text));

export const empty = (title, text, action) =>
  h("div", { class: "empty" }, h("h3", {}, title), h("p", {}, prose(text)), action);

export function failure(error, retry) {
  const title = { 0: "The service is out of reach", 404: "Not found", 410: "Expired" }[error.status];
  const { section, name } = currentAddress();
  const gone = name && [404, 410].includes(error.status);
  const next = gone
    ? linkButton(`See all ${section}`, address(section), "")
    : retry && h("button", { type: "button", onclick: retry }, "Try again");
  return h("div", { role: "alert" }, empty(title ?? "That did not work", error.message, next));
}

/**
 * An element whose content is fetched. `load(...args)` fills it with what `build(...args)` returns, or with the
 * error. The latest call wins, and the old content stays until then.
 */
export function slot(build) {
  const element = h("div", { class: "slot" });
  let latest;
  element.load = async (...args) => {
    const turn = (latest = Symbol());
    element.ariaBusy = "true";
    const content = await build(...args).catch((error) => failure(error, () => element.load(...args)));
    if (turn !== latest) return;
    if (content !== element.firstChild) fill(element, content);
    element.ariaBusy = null;
  };
  return element;
}

/** A slot that starts loading at once. */
export function later(build) {
  const element = slot(build);
  element.load();
  return element;
}
