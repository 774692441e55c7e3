// The form that starts a job. What is left empty is not sent, so the service's defaults apply.

import { call, get, names, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { span } from "../lib/format.js";
import { field, form, grid, select, ticks } from "../lib/forms.js";
import { address, go } from "../lib/navigation.js";
import { card, empty, fold, heading, linkButton, needs, notice } from "../lib/parts.js";
import { bodySchemas, schemaField, values } from "../lib/schema.js";

const TASKS = {
  forecast: { schema: "ForecastJob", label: "Forecast a series" },
  sequence: { schema: "SequenceJob", label: "Map inputs to outputs" },
};
const COVARIATES = {
  hist_exog_list: "Known up to now",
  futr_exog_list: "Known in advance",
  stat_exog_list: "Fixed for each series",
};
const PROMOTIONS = [
  ["false", "Keep the champion"],
  ['"if_better"', "Promote it if it is better"],
  ["true", "Promote it"],
];
// These are asked for in another way, or too large for a field.
const NOT_SETTINGS = ["dataset", "task", "initial_weights"];

const reading = (element, read) => Object.assign(element, { read });

export async function trainPage({ query }) {
  const top = heading({
    title: "Train a model",
    about: "Only the fields in view are needed. The rest have good defaults.",
  });
  const datasets = await names("datasets");
  if (!datasets.length) {
    return [
      top,
      card(
        {},
        empty("Nothing to train on yet", "Upload a file first.", linkButton("Upload a file", address("datasets"))),
      ),
    ];
  }
  const given = { ...(await earlier(query)), ...query };
  const task = given.task === "sequence" ? "sequence" : "forecast";
  const [dataset, schemas] = await Promise.all([
    get(path`datasets/${datasets.includes(given.dataset) ? given.dataset : datasets[0]}`),
    bodySchemas(TASKS[task].schema),
  ]);
  const change = (name) => ({
    onchange: (event) => go(address("train", null, { ...query, [name]: event.target.value })),
  });

  const essential = essentials(task, dataset, schemas, given);
  const covariates = new Map(
    Object.entries(task === "forecast" && dataset.columns.length > 1 ? COVARIATES : {}).map(([name, label]) => [
      name,
      ticks(label, dataset.columns, given[name]),
    ]),
  );
  const versioning = versionFields(schemas);
  const placed = new Set([...NOT_SETTINGS, ...Object.keys(COVARIATES), ...essential.keys(), ...versioning.keys()]);
  const settings = new Map(
    Object.entries(schemas)
      .filter(([name]) => !placed.has(name))
      .map(([name, schema]) => [name, schemaField(name, schema)]),
  );

  async function submit() {
    const json = { dataset: dataset.name, task, ...values([...essential, ...covariates, ...versioning, ...settings]) };
    go(address("jobs", (await call("POST", "jobs", { json })).id));
  }
  const hasCovariates = Object.keys(values(covariates)).length > 0;
  const tasks = Object.entries(TASKS).map(([name, { label }]) => [name, label]);
  const fields = [
    grid(
      field("Dataset", select(datasets, dataset.name, change("dataset"))),
      field("Task", select(tasks, task, change("task"))),
      [...essential.values()],
    ),
    h(
      "div",
      {},
      covariates.size > 0 && Object.assign(fold("Covariates", grid([...covariates.values()])), { open: hasCovariates }),
      fold("Network and training", grid([...settings.values()])),
      fold("Search, fine-tuning and promotion", grid([...versioning.values()])),
    ),
  ];
  return [
    top,
    notice("info unless-admin", "Training needs an admin key. Choose “Forget key” to enter another."),
    needs("admin", card({}, form({ label: "Start training", submit }, fields))),
  ];
}

/** The job or version to train again, whose data, horizon and columns the form starts from. */
async function earlier({ job, model, version }) {
  if (!job && !version) return {};
  const found = await get(job ? path`jobs/${job}` : path`models/${model}/versions/${version}`);
  return { ...found.settings, model: found.model, task: found.task, dataset: found.dataset ?? found.lineage.dataset };
}

function essentials(task, dataset, schemas, given) {
  const model = schemaField("model", schemas.model, "Model name");
  Object.assign(model.input, { value: given.model ?? dataset.name, required: true, placeholder: "" });
  if (task === "sequence") {
    return new Map([
      ["model", model],
      ["input_cols", ticks("Inputs", dataset.columns, given.input_cols)],
      ["output_cols", ticks("Outputs", dataset.columns, given.output_cols)],
    ]);
  }
  const description = dataset.freq ? `Steps of ${span(dataset.freq)} to forecast.` : "Steps to forecast.";
  const horizon = schemaField("h", { ...schemas.h, description }, "Horizon");
  Object.assign(horizon.input, { value: given.h ?? 24, inputMode: "numeric", placeholder: "" });
  const choices = dataset.columns.filter((name) => !Object.hasOwn(dataset.categories, name));
  const target = select(choices, given.target_col ?? "y");
  return new Map([
    ["model", model],
    ["target_col", reading(field("Column to forecast", target), () => target.value)],
    ["h", horizon],
    ["preset", schemaField("preset", schemas.preset, "Effort")],
  ]);
}

function versionFields(schemas) {
  const trials = schemaField("search", { type: "integer", description: schemas.search.description }, "Search trials");
  trials.input.placeholder = "no search";
  const parent = schemaField("init_from", schemas.init_from, "Start from");
  parent.input.placeholder = "new weights";
  const promote = select(PROMOTIONS);
  const readTrials = trials.read;
  return new Map([
    ["search", reading(trials, () => (readTrials() === undefined ? undefined : { trials: readTrials() }))],
    ["init_from", parent],
    [
      "promote",
      reading(field("Promotion", promote, "A model's first version is always its champion."), () =>
        JSON.parse(promote.value),
      ),
    ],
  ]);
}
