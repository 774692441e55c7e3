import { chart, fan } from "../charts/chart.js";
import { call, get, path } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { follow } from "../lib/events.js";
import { count, number, percent, setting, time } from "../lib/format.js";
import { chooser, destructive } from "../lib/forms.js";
import { address, go, pause } from "../lib/navigation.js";
import { badge, card, columns, empty, failure, heading, link, notice, stat, stats } from "../lib/parts.js";
import { table } from "../lib/table.js";
import { readingCard } from "./reading.js";
import { liveStats } from "./scores.js";

const LEVELS = [50, 80, 95];
const LATEST_ROWS = 6;
const REDRAW_SECONDS = 0.25;

export async function sessionPage({ name }) {
  const at = path`sessions/${name}`;
  const session = await get(at);
  const version = await get(path`models/${session.model}/versions/${session.version}`);
  const forecasts = version.task === "forecast";
  const spans = [4, 10, 40, 200].map((horizons) => Math.min(horizons * Math.max(version.h ?? 0, 24), 50_000));
  let [column, last, event] = [forecasts ? version.outputs[0] : version.columns[0], spans[0]];

  const status = h("span", { role: "status" }, badge("connecting"));
  const about = h("span");
  const scores = h("div", { class: "stack" });
  const notes = h("div", { class: "stack" });
  const picture = h("div", { class: "slot", "aria-busy": "true" });
  const latest = h("div", { class: "slot" });
  const plot = chart("History and forecast", { tall: true });
  const sender = readingCard(at, session, version.columns);

  function refused(problem) {
    fill(status, badge("stopped", "bad"));
    fill(notes, failure(problem));
  }

  function describe(now) {
    fill(
      about,
      link("models", now.model, { version: now.version }),
      ` v${now.version}`,
      now.cutoff !== null && ` · latest step ${time(now.cutoff)}`,
    );
    if (forecasts) fill(scores, liveStats(now.scores));
  }

  async function draw() {
    const shown = event;
    const [now, { history }] = await Promise.all([get(at), get(`${at}/history`, { last })]);
    describe(now);
    fill(notes, cautions(shown));
    fill(latest, latestReadings(history, version.columns.slice(0, 4), forecasts));
    sender.expect(shown.forecast?.ds[0], history);
    const content = history.ds.length
      ? plot.show(layers(history, column, shown.forecast))
      : empty("No readings yet", "They are drawn here as they arrive.");
    if (content !== picture.firstChild) fill(picture, content);
    picture.ariaBusy = null;
  }

  const redraw = throttled(() => event && draw().catch((error) => fill(notes, failure(error, redraw))));
  describe(session);
  follow(`${at}/events`, {
    query: { level: LEVELS },
    // Outputs come only with their readings, so ask for the latest again.
    after: forecasts ? undefined : Math.max(0, session.logged - 1),
    on: {
      forecast(data) {
        event = data;
        if (event.ds?.length) fill(scores, latestOutputs(event));
        if (status.textContent !== "live") fill(status, badge("live", "live"));
        redraw();
      },
      broken: () => fill(status, badge("reconnecting", "warn")),
      refused,
    },
  });

  const choices = [
    version.columns.length > 1 &&
      !forecasts &&
      chooser("Column", version.columns, column, (chosen) => redraw((column = chosen))),
    chooser(
      "History",
      spans.map((steps) => [steps, `Last ${count(steps, "step")}`]),
      last,
      (chosen) => redraw((last = chosen)),
    ),
  ];
  const close = () => call("DELETE", at).then(() => go(address("sessions")));
  return [
    heading({
      title: name,
      badges: status,
      about,
      actions: destructive("Close session", `Close ${name}?`, "Its readings are deleted for good.", close),
    }),
    scores,
    notes,
    card({ title: forecasts ? "History and forecast" : "Inputs", actions: choices }, picture),
    columns(sender, card({ title: "Latest readings" }, latest)),
  ];
}

/** However often it is called, run a task once at a time, with a rest between, and once after the last call. */
function throttled(task) {
  let [running, wanted] = [false, false];
  return async () => {
    wanted = true;
    if (running) return;
    for (running = true; wanted; await pause(REDRAW_SECONDS)) {
      wanted = false;
      await task();
    }
    running = false;
  };
}

/** A sequence model's answer to the latest reading. */
function latestOutputs({ ds, outputs, probabilities }) {
  const answer = ([name, values]) => {
    const share = probabilities?.[name]?.[values.at(-1)]?.at(-1);
    return stat(
      name,
      number(values.at(-1)),
      `Output for ${time(ds.at(-1))}${share ? ` · ${percent(share)} likely` : ""}`,
    );
  };
  return stats(Object.entries(outputs).map(answer));
}

const cautions = ({ warming_up, missing_future }) => [
  warming_up && notice("info", "This session is warming up. Its forecasts improve as it sees more readings."),
  missing_future &&
    notice(
      "warn",
      `The forecast lacks future values of ${setting(Object.keys(missing_future))}. Store them with \`elman models store-future\`.`,
    ),
];

function layers(history, column, forecast) {
  const { ds, anomaly } = history;
  const values = history[column].map((value) => (typeof value === "number" ? value : null));
  const readings = { label: column, color: "ink", ds, values };
  if (!forecast) return [readings];
  // The fan opens from the latest reading.
  const joined = Object.entries(forecast).map(([name, ahead]) => [
    name,
    [(name === "ds" ? ds : values).at(-1), ...ahead],
  ]);
  const flagged = {
    label: "Anomaly",
    color: "bad",
    dots: true,
    ds,
    values: values.map((value, i) => (anomaly[i] ? value : undefined)),
  };
  return [readings, ...fan(Object.fromEntries(joined)), flagged];
}

function latestReadings(history, names, scored) {
  const score = (i) => [history.anomaly[i] && badge("anomaly", "bad"), " ", number(history.anomaly_score[i])];
  const shown = [
    { label: typeof history.ds[0] === "number" ? "Step" : "Time", cell: (i) => time(history.ds[i]) },
    ...names.map((name, n) => ({ label: name, number: true, minor: n > 0, cell: (i) => number(history[name][i]) })),
    ...(scored ? [{ label: "Anomaly score", number: true, cell: score }] : []),
  ];
  return table(shown, [...history.ds.keys()].slice(-LATEST_ROWS).reverse());
}
