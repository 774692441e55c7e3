import { duration, ratio } from "../lib/format.js";
import { h } from "../lib/dom.js";
import { address } from "../lib/navigation.js";
import { badge, card, empty, heading, link, moment, trainButton } from "../lib/parts.js";
import { pagedTable } from "../lib/table.js";
import { headlineError } from "./scores.js";

const TONES = { running: "live", succeeded: "good", failed: "bad" };

export const statusBadge = ({ status }) => badge(status, TONES[status]);

const COLUMNS = [
  { label: "Job", cell: (job) => h("a", { href: address("jobs", job.id) }, `Job ${job.id}`) },
  { label: "Status", cell: statusBadge },
  {
    label: "Model",
    cell: (job) =>
      job.version ? [link("models", job.model, { version: job.version }), ` v${job.version}`] : job.model,
  },
  { label: "Dataset", minor: true, cell: (job) => job.dataset },
  { label: "Held-out error", number: true, minor: true, cell: (job) => ratio(headlineError(job.metrics)) },
  { label: "Took", number: true, minor: true, cell: (job) => duration(job.started_at, job.finished_at) },
  { label: "Created", minor: true, cell: (job) => moment(job.created_at) },
];

export function jobsPage() {
  const nothing = empty("No jobs yet", "A job trains a model on a dataset. Choose “Train a model” to start one.");
  return [
    heading({
      title: "Jobs",
      about: "Training runs, newest first.",
      actions: trainButton("Train a model"),
    }),
    card({}, pagedTable("jobs", { columns: COLUMNS, nothing, refreshSeconds: 2 })),
  ];
}
