import { NOTHING, number } from "../lib/format.js";
import { card, empty, heading, link, moment, trainButton } from "../lib/parts.js";
import { pagedTable } from "../lib/table.js";

const COLUMNS = [
  { label: "Model", cell: (model) => link("models", model.name) },
  { label: "Task", cell: (model) => model.task ?? NOTHING },
  { label: "Champion", cell: (model) => (model.champion ? `v${model.champion}` : NOTHING) },
  { label: "Versions", number: true, minor: true, cell: (model) => number(model.n_versions) },
  { label: "Created", minor: true, cell: (model) => moment(model.created_at) },
];

export function modelsPage() {
  const nothing = empty("No models yet", "Choose “Train a model”. It appears here when its job has finished.");
  return [
    heading({
      title: "Models",
      about: "Each has numbered versions, and one of them is its champion.",
      actions: trainButton("Train a model"),
    }),
    card({}, pagedTable("models", { columns: COLUMNS, nothing, refreshSeconds: 5 })),
  ];
}
