import { chart } from "../charts/chart.js";
import { call, download, get, path } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { count, number, setting, span, time } from "../lib/format.js";
import { action, chooser, destructive, plainButton } from "../lib/forms.js";
import { address, go, remember } from "../lib/navigation.js";
import { card, columns, empty, facts, heading, later, notice, stat, stats, trainButton } from "../lib/parts.js";
import { pagedTable, pick, searchBox, table } from "../lib/table.js";
import { canReadAgain, readAgain } from "./upload.js";

const POINTS = 2000;
const LABEL_ROWS = 12;

export async function datasetPage({ name, query }) {
  const at = path`datasets/${name}`;
  const [dataset, first] = await Promise.all([get(at), get(`${at}/series`, { limit: 1 })]);
  const plot = first.total ? seriesCard(at, dataset, query.series ?? first.items[0].unique_id) : null;
  const remove = () => call("DELETE", at).then(() => go(address("datasets")));
  const actions = [
    destructive(
      "Delete",
      `Delete ${name}?`,
      "Its rows are deleted for good. Models that were trained on it stay.",
      remove,
    ),
    action("Download CSV", () => download(`${name}.csv`, "GET", `${at}/rows`, { query: { format: "csv" } })),
    trainButton("Train a model", { dataset: name }),
  ];
  return [
    heading({
      title: name,
      about: `${dataset.freq ? "" : "Steps "}${time(dataset.start)} to ${time(dataset.end)}`,
      actions,
    }),
    stats(
      stat("Series", number(dataset.n_series)),
      stat("Rows", number(dataset.rows), count(dataset.report.gaps, "gap")),
      stat(
        "Step",
        dataset.freq ? span(dataset.freq) : "in order",
        dataset.freq ? (dataset.timezone ?? "No time zone") : "No time column",
      ),
      stat("Value columns", number(dataset.columns.length), setting(dataset.columns.slice(0, 3))),
    ),
    plot ?? card({}, empty("It has no series", "Add rows with `elman datasets append`, or delete it.")),
    columns(reportCard(dataset), first.total > 1 && seriesList(at, plot.choose)),
  ];
}

/** The service thins a series to what a screen can show, and a zoom asks for the detail. */
function seriesCard(at, dataset, id) {
  const isLabel = (name) => Object.hasOwn(dataset.categories, name);
  let [column, start, end] = [dataset.columns.find((name) => !isLabel(name)) ?? dataset.columns[0]];
  const zoom = (...range) => {
    [start, end] = range;
    body.load();
  };
  const plot = chart("The series", { tall: true, onZoom: zoom });
  const title = h("span");

  const body = later(async () => {
    fill(title, dataset.n_series > 1 ? id : column);
    const part = isLabel(column) ? { last: LABEL_ROWS } : { points: POINTS, start, end };
    const rows = await get(`${at}/rows`, { unique_id: id, column, ...part });
    if (!isLabel(column)) return plot.show([{ label: column, color: "accent", ds: rows.ds, values: rows[column] }]);
    const labels = [
      { label: "ds", cell: (i) => time(rows.ds[i]) },
      { label: column, cell: (i) => setting(rows[column][i]) },
    ];
    return table(labels, [...rows.ds.keys()]);
  });
  const pickColumn = (chosen) => {
    column = chosen;
    body.load();
  };
  const actions = dataset.columns.length > 1 && chooser("Column", dataset.columns, column, pickColumn);
  const element = card({ title, actions }, body);
  element.choose = (chosen) => {
    id = chosen;
    remember({ series: id });
    plot.showAll();
    element.scrollIntoView({ block: "nearest", behavior: "smooth" });
  };
  return element;
}

function seriesList(at, choose) {
  const list = pagedTable(`${at}/series`, {
    limit: 10,
    columns: [
      { label: "Series", cell: (row) => pick(row.unique_id, () => choose(row.unique_id)) },
      { label: "Last step", minor: true, cell: (row) => time(row.end) },
      { label: "Rows", number: true, cell: (row) => number(row.rows) },
    ],
  });
  return card({ title: "Series", actions: searchBox("Find a series", "", (search) => list.filter({ search })) }, list);
}

/** One notice for all the notes that say the same, as those of several columns often do. */
function note([message, same]) {
  const [{ level, count, lines, unique_ids }] = same;
  const single = same.length === 1;
  const places = [
    ["Columns", same.map((each) => each.column).filter(Boolean)],
    ["Count", single && count !== null ? [number(count)] : []],
    ["Lines", single ? lines : []],
    ["Series", single ? unique_ids : []],
  ];
  const where = places.filter(([, items]) => items.length).map(([name, items]) => `${name}: ${items.join(", ")}`);
  return notice(level === "warning" ? "warn" : "info", message, where.length > 0 && h("small", {}, where.join(" · ")));
}

function reportCard(dataset) {
  const { report } = dataset;
  const found = [
    ["Format", [report.format, report.encoding, report.sheet].filter(Boolean)],
    ["Layout", report.layout],
    ["Times from", report.time_columns],
    ["Series from", report.id_columns],
    ["Columns skipped", report.skipped_columns],
    ["Rows read", number(report.rows_read)],
    ["Missing values", number(Object.values(report.missing).reduce((a, b) => a + b, 0))],
  ];
  const warningsFirst = report.notes.toSorted((a, b) => (b.level === "warning") - (a.level === "warning"));
  const notes = [...Map.groupBy(warningsFirst, (each) => each.message)];
  const body = h(
    "div",
    { class: "stack" },
    notes.map(note),
    facts(found.map(([name, value]) => [name, setting(value)])),
  );
  const again = () => {
    button.remove();
    fill(body, notes.map(note), readAgain(dataset)).querySelector("input").focus();
  };
  const button = canReadAgain(dataset) && plainButton("Read it another way", again);
  return card({ title: "How it was read", actions: button }, body);
}
