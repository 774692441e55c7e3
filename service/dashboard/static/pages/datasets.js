import { h } from "../lib/dom.js";
import { number, span, time } from "../lib/format.js";
import { card, heading, link, moment, needs } from "../lib/parts.js";
import { pagedTable } from "../lib/table.js";
import { dropZone } from "./upload.js";

const COLUMNS = [
  { label: "Dataset", cell: (row) => link("datasets", row.name) },
  { label: "Series", number: true, cell: (row) => number(row.n_series) },
  { label: "Rows", number: true, cell: (row) => number(row.rows) },
  { label: "Step", minor: true, cell: (row) => (row.freq ? span(row.freq) : "in order") },
  { label: "From", minor: true, cell: (row) => time(row.start) },
  { label: "To", minor: true, cell: (row) => time(row.end) },
  { label: "Updated", minor: true, cell: (row) => moment(row.created_at) },
];

const STEPS = [
  ["Upload a file", "Times, series and gaps are worked out for you, and every guess is reported."],
  ["Train a model", "Say how far ahead to look. The result is scored beside the naive forecasts."],
  ["Go live", "Open a session for each series. Every reading brings a new forecast."],
];

export function datasetsPage() {
  const steps = STEPS.map(([title, text]) => h("li", {}, h("h3", {}, title), h("p", {}, text)));
  return [
    heading({ title: "Datasets", about: "Tables of time series to train on." }),
    needs("admin", dropZone()),
    card({}, pagedTable("datasets", { columns: COLUMNS, nothing: h("ol", { class: "steps" }, steps) })),
  ];
}
