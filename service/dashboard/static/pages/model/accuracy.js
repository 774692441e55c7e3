// A version's held-out scores: overall, by step and by series, and its forecasts beside what happened.

import { chart, fan } from "../../charts/chart.js";
import { compute, get, path } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { number, percent, ratio, time } from "../../lib/format.js";
import { chooser } from "../../lib/forms.js";
import { card, columns, empty, later, warnings } from "../../lib/parts.js";
import { pagedTable, pick, table } from "../../lib/table.js";
import { heldOutStats } from "../scores.js";

const ORDERS = [
  ["worst", "Worst first"],
  ["best", "Best first"],
  ["name", "By name"],
];
const NO_SERIES = ["No scores by series", "An imported version has none. Train one here to get them."];
// How many horizons of history to draw before a forecast.
const CONTEXT = 3;

export function accuracyTab({ version, at }) {
  const { task, metrics } = version;
  const top = [heldOutStats(task, metrics), warnings(metrics.warnings)];
  if (task === "sequence") {
    const error = { label: "Error", number: true, cell: (row) => number(row.score) };
    return [
      top,
      columns(
        byOutput(metrics.outputs ?? {}),
        bySeries(at, "score", [{ label: "Series", cell: (row) => row.unique_id }, error]),
      ),
    ];
  }
  const backtest = backtestCard(version, at);
  const scores = [
    {
      label: "Series",
      cell: (row) => [pick(row.unique_id, () => backtest.choose(row.unique_id)), row.note && h("small", {}, row.note)],
    },
    { label: "MASE", number: true, cell: (row) => ratio(row.mase) },
    { label: "Seasonal naive", number: true, cell: (row) => ratio(row.seasonal_naive_mase) },
    { label: "Naive", number: true, minor: true, cell: (row) => ratio(row.naive_mase) },
    { label: "In band", number: true, minor: true, cell: (row) => percent(row.coverage) },
  ];
  return [top, backtest, columns(byStep(metrics), bySeries(at, "mase", scores))];
}

function byStep({ mase, by_step: steps, n_windows }) {
  const title = "Error by step ahead";
  if (!n_windows)
    return card({ title }, empty("Nothing was held out", "The series are too short to score. Train on more rows."));
  const ds = steps.mae.map((_, i) => i + 1);
  const layers =
    mase === null
      ? [{ label: "Model", color: "accent", width: 2, ds, values: steps.mae }]
      : [
          { label: "Model", color: "accent", width: 2, ds, values: steps.mase },
          { label: "Seasonal naive", color: "second", dashed: true, ds, values: steps.seasonal_naive_mase },
          { label: "Naive", color: "muted", dashed: true, ds, values: steps.naive_mase },
        ];
  return card(
    { title, about: `Held-out ${mase === null ? "MAE" : "MASE"}. Lower is better.` },
    chart(title, { xLabel: "Step" }).show(layers),
  );
}

function bySeries(at, sort, scores) {
  const orders = {
    worst: { sort, descending: true },
    best: { sort, descending: false },
    name: { sort: "unique_id", descending: false },
  };
  const list = pagedTable(`${at}/series`, {
    columns: scores,
    query: orders.worst,
    limit: 6,
    nothing: empty(...NO_SERIES),
  });
  const actions = chooser("Order", ORDERS, "worst", (order) => list.filter(orders[order]));
  return card({ title: "Error by series", about: "On held-out rows.", actions }, list);
}

function byOutput(outputs) {
  const rows = Object.entries(outputs).flatMap(([output, scores]) =>
    Object.entries(scores.baseline).map(([measure, baseline]) => ({
      output,
      measure,
      baseline,
      ours: scores[measure],
    })),
  );
  const scores = [
    { label: "Output", cell: (row) => row.output },
    { label: "Measure", cell: (row) => row.measure },
    { label: "Model", number: true, cell: (row) => number(row.ours) },
    { label: "Baseline", number: true, cell: (row) => number(row.baseline) },
  ];
  return card({ title: "Error by output", about: "The baseline ignores the inputs." }, table(scores, rows));
}

function backtestCard(version, at) {
  const title = h("span", {}, "Backtest");
  const body = later(async (id) => {
    id ??= (await get(`${at}/series`, { limit: 1 })).items[0]?.unique_id;
    if (id === undefined) return empty(...NO_SERIES);
    fill(title, "Backtest of ", id);
    const { windows, metrics } = await compute(path`models/${version.model}:${version.version}/backtest`, {
      unique_id: id,
    });
    if (!windows.length)
      return empty("This series is too short to backtest", "Choose another under “Error by series”.");
    return h(
      "div",
      { class: "stack" },
      await windowViewer(version, id, windows),
      metrics.warnings.map((text) => h("small", {}, text)),
    );
  });
  const element = card({ title, about: "Forecasts made from past moments, beside what then happened." }, body);
  element.choose = (id) => {
    body.load(id);
    element.scrollIntoView({ block: "nearest", behavior: "smooth" });
  };
  return element;
}

async function windowViewer(version, id, windows) {
  const [column] = version.outputs;
  const plot = chart("Backtest", { tall: true });
  const cutoff = h("output");
  const slider = h("input", {
    type: "range",
    min: 0,
    max: windows.length - 1,
    value: windows.length - 1,
    "aria-label": "Window",
  });

  async function draw() {
    const window = windows[slider.value];
    const query = { unique_id: id, column, end: window.cutoff, last: Math.max(CONTEXT * version.h, 24) };
    // The windows stand alone if the dataset has since been deleted.
    const before = await get(path`datasets/${version.lineage.dataset}/rows`, query).catch(() => ({
      ds: [],
      [column]: [],
    }));
    if (window !== windows[slider.value]) return;
    slider.ariaValueText = cutoff.value = `Forecast made at ${time(window.cutoff)}`;
    plot.show([
      { label: "Actual", color: "ink", ds: [...before.ds, ...window.ds], values: [...before[column], ...window.y] },
      ...fan(window),
    ]);
  }

  slider.addEventListener("input", draw);
  await draw();
  return [plot, h("div", { class: "between slider" }, windows.length > 1 && slider, cutoff)];
}
