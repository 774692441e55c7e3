// Tables. A column is { label, cell(row), number?, minor? }; minor columns are left out on a phone.

import { get } from "./api.js";
import { fill, h } from "./dom.js";
import { number } from "./format.js";
import { plainButton } from "./forms.js";
import { every } from "./navigation.js";
import { empty, slot } from "./parts.js";

const TYPING_MS = 150;

const classes = (column) => [column.number && "number", column.minor && "minor"].filter(Boolean).join(" ");

export function table(columns, rows) {
  const head = columns.map((column) => h("th", { scope: "col", class: classes(column) }, column.label));
  const cells = (row) => columns.map((column) => h("td", { class: classes(column) }, column.cell(row)));
  const body = rows.map((row) => h("tr", {}, cells(row)));
  return h("div", { class: "table" }, h("table", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, body)));
}

/**
 * One page at a time of one of the API's lists, so its size never matters. `nothing` is shown for an empty list.
 * The element's `filter(query)` changes the query, and `refresh()` reads the page again.
 */
export function pagedTable(target, { columns, nothing, query = {}, limit = 25, refreshSeconds }) {
  let [offset, total] = [0, 0];
  const turn = (pages) => () => {
    const next = offset + pages * limit;
    if (next < 0 || next >= total) return;
    offset = next;
    rows.load();
  };
  const [previous, next] = [plainButton("Previous", turn(-1)), plainButton("Next", turn(1))];
  const position = h("span", { "aria-live": "polite" });
  const pager = h("footer", { class: "pager", hidden: true }, position, previous, next);

  const rows = slot(async () => {
    const page = await get(target, { ...query, limit, offset });
    total = page.total;
    pager.hidden = total <= limit && !offset;
    previous.ariaDisabled = offset === 0;
    next.ariaDisabled = offset + limit >= total;
    fill(position, `${number(offset + 1)}–${number(offset + page.items.length)} of ${number(total)}`);
    if (total) return table(columns, page.items);
    return query.search ? empty("Nothing matches", "Try a shorter part of the name.") : nothing;
  });
  const filter = (change) => {
    [query, offset] = [{ ...query, ...change }, 0];
    rows.load();
  };

  rows.load();
  // Rows never move from under the keyboard or the pointer.
  if (refreshSeconds) every(refreshSeconds, () => rows.matches(":focus-within, :has(a:hover)") || rows.load());
  return Object.assign(h("div", { class: "paged" }, rows, pager), { filter, refresh: rows.load });
}

export function searchBox(label, value, search) {
  let timer;
  const oninput = (event) => {
    clearTimeout(timer);
    timer = setTimeout(() => event.target.isConnected && search(event.target.value), TYPING_MS);
  };
  return h("input", { type: "search", placeholder: label, "aria-label": label, value, oninput });
}

/** A button that picks a row, in place of a link. */
export const pick = (label, onclick) => plainButton(label, onclick, "link");
