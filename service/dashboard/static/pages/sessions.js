import { names } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { number, percent, time } from "../lib/format.js";
import { chooser } from "../lib/forms.js";
import { remember } from "../lib/navigation.js";
import { card, empty, heading, link, moment, trainButton } from "../lib/parts.js";
import { pagedTable, searchBox } from "../lib/table.js";
import { openingButton } from "./opening.js";
import { relativeTone, times } from "./scores.js";

const ORDERS = [
  ["id", "By name"],
  ["error", "Worst error"],
  ["anomaly", "Latest anomaly"],
  ["silence", "Longest silence"],
];

const COLUMNS = [
  { label: "Session", cell: (row) => link("sessions", row.session) },
  { label: "Model", minor: true, cell: (row) => `${row.model} v${row.version}` },
  { label: "Latest step", minor: true, cell: (row) => time(row.cutoff) },
  {
    label: "Against seasonal naive",
    number: true,
    cell: ({ scores }) => h("span", { class: relativeTone(scores.relative_mae) }, times(scores.relative_mae)),
  },
  { label: "In band", number: true, minor: true, cell: (row) => percent(row.scores.coverage) },
  { label: "Anomalies", number: true, minor: true, cell: (row) => number(row.scores.anomalies) },
  { label: "Last anomaly", minor: true, cell: (row) => moment(row.anomaly_at) },
  { label: "Last active", cell: (row) => moment(row.active_at) },
];

export async function sessionsPage({ query }) {
  const models = await names("models");
  const actions = models.length ? openingButton(models) : trainButton("Train a model");
  return [
    heading({ title: "Sessions", about: "One live forecast for each device, meter or store.", actions }),
    sessionList(query, models),
  ];
}

/** With `models`, the reader can choose among them, and the choices stay in the address. */
export function sessionList({ model, sort, search }, models) {
  const nothing = empty(
    "No sessions yet",
    "Once there is a model, “Open sessions” gives each of its series a live forecast.",
  );
  const list = pagedTable("sessions", { columns: COLUMNS, query: { model, sort, search }, nothing, refreshSeconds: 5 });
  const choose = (name) => (value) => {
    if (models) remember({ [name]: value });
    list.filter({ [name]: value });
  };
  const filters = [
    searchBox("Find a session", search, choose("search")),
    models && chooser("Model", [["", "All models"], ...models], model, choose("model")),
    chooser("Order", ORDERS, sort, choose("sort")),
  ];
  return card({}, h("div", { class: "actions filters" }, filters), list);
}
