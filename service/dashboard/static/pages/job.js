import { chart } from "../charts/chart.js";
import { call, get, path } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { follow } from "../lib/events.js";
import { duration, number, ratio, setting } from "../lib/format.js";
import { destructive } from "../lib/forms.js";
import { address, go } from "../lib/navigation.js";
import {
  badge,
  card,
  empty,
  failure,
  fold,
  heading,
  link,
  linkButton,
  notice,
  settingsList,
  trainButton,
  warnings,
} from "../lib/parts.js";
import { pagedTable } from "../lib/table.js";
import { statusBadge } from "./jobs.js";
import { heldOutStats } from "./scores.js";

const TRIAL_COLUMNS = [
  { label: "Trial", cell: (trial) => h("a", { href: address("jobs", trial.id) }, `Trial ${trial.number}`) },
  { label: "Status", cell: statusBadge },
  { label: "Settings", minor: true, cell: (trial) => trial.error ?? setting(trial.settings) },
  { label: "Held-out error", number: true, cell: (trial) => ratio(trial.score) },
];

const PHASES_SHOWN = 12;

const finished = (job) => Boolean(job.finished_at);

export async function jobPage({ name }) {
  const at = path`jobs/${name}`;
  let job = await get(at);
  const [top, state, loss] = [h("div"), h("div", { class: "stack wide" }), lossCard()];
  const settings = h("div");
  const trials =
    job.settings.search &&
    pagedTable(`${at}/trials`, {
      columns: TRIAL_COLUMNS,
      nothing: empty("No trials yet", "They appear as workers take them."),
    });

  function show(latest) {
    // The buttons are rebuilt only with the status, so that they keep the focus.
    if (latest.status !== job.status || !top.firstChild) {
      fill(top, jobHeading(at, latest));
      fill(settings, settingsList(latest.settings));
    }
    if (trials && latest.progress.step !== job.progress.step) trials.refresh();
    job = latest;
    fill(state, finished(job) ? outcome(job) : progress(job));
    loss.hidden = Boolean(trials) || (finished(job) && !job.progress.step);
  }

  show(job);
  follow(`${at}/events`, {
    done: () => finished(job),
    on: {
      job: show,
      metrics: loss.add,
      broken: () =>
        fill(state, notice("warn", "The connection was lost. Training goes on, and this page will catch up.")),
      refused: (problem) => fill(state, failure(problem)),
    },
  });
  return [
    top,
    state,
    loss,
    trials && card({ title: "Trials", about: "Best first." }, trials),
    card({}, fold("Settings", settings)),
  ];
}

function jobHeading(at, job) {
  const remove = () => call("DELETE", at).then(() => go(address("jobs")));
  const actions = finished(job)
    ? [
        destructive(
          "Delete",
          `Delete job ${job.id}?`,
          "Its record and loss curve are deleted. Its version stays.",
          remove,
        ),
        job.version
          ? linkButton("View the model", address("models", job.model, { version: job.version }))
          : trainButton("Train again", { job: job.id }),
      ]
    : destructive("Cancel the job", `Cancel job ${job.id}?`, "What it has learned so far is lost.", () =>
        call("POST", `${at}/cancel`),
      );
  const about = [
    `Model ${job.model} · dataset `,
    link("datasets", job.dataset),
    finished(job) && job.started_at && ` · ${duration(job.started_at, job.finished_at)}`,
  ];
  return heading({
    title: `Job ${job.id}`,
    badges: [statusBadge(job), job.champion && badge("champion", "accent")],
    about,
    actions,
  });
}

function progress({ status, progress, started_at }) {
  if (status === "queued")
    return notice("info", "Waiting for a worker. If none is running, start one with `elman worker`.");
  const { step, max_steps, phase } = progress;
  const text = step
    ? `Step ${number(step)} of at most ${number(max_steps)}${phase ? ` · ${phase} phase` : ""}`
    : "Preparing";
  return card(
    {},
    h("div", { class: "between" }, h("span", {}, text), h("span", {}, duration(started_at))),
    h("progress", { "aria-label": "Training", value: step || null, max: max_steps }),
  );
}

function outcome(job) {
  return [
    job.error && notice("bad", job.error),
    job.metrics && heldOutStats(job.task, job.metrics),
    warnings(job.warnings),
    job.promotion &&
      notice(
        "info",
        `Version ${job.version} ${job.promotion.promoted ? "became" : "did not become"} the champion. ${job.promotion.reason}`,
      ),
    job.unused_columns.length > 0 && notice("info", `Columns left unused: ${setting(job.unused_columns)}.`),
  ];
}

function lossCard() {
  const [byStep, about] = [new Map(), h("span")];
  const plot = chart("Loss by step", { tall: true, xLabel: "Step" });
  const body = h("div", {}, empty("No steps yet", "The loss is drawn here as training runs."));

  function add(metrics) {
    for (const row of metrics) byStep.set(row.step, row);
    const rows = [...byStep.values()];
    const ds = [...byStep.keys()];
    if (!plot.isConnected) fill(body, plot);
    const heldOut = rows.map((row) => row.validation_loss ?? undefined);
    const layers = [{ label: "Training", color: "accent", ds, values: rows.map((row) => row.loss) }];
    if (heldOut.some(Number.isFinite))
      layers.push({ label: "Held out", color: "second", width: 2, ds, values: heldOut });
    plot.show(layers);
    const starts = rows.filter((row, i) => row.phase !== rows[i - 1]?.phase).slice(0, PHASES_SHOWN);
    fill(
      about,
      starts.length > 1 && `Phases: ${starts.map((row) => `${row.phase} from step ${number(row.step)}`).join(", ")}.`,
    );
  }
  return Object.assign(card({ title: "Loss", about }, body), { add });
}
