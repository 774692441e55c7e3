// Drop a file. If the service cannot read it one way only, settle that here, with the file still in hand.

import { call, path } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { form, grid, plainButton } from "../lib/forms.js";
import { address, go, pageSignal } from "../lib/navigation.js";
import { card, fold, later } from "../lib/parts.js";
import { querySchemas, schemaField, values } from "../lib/schema.js";

// The latest upload, whose file can be read again: { file, fields, dataset }.
let latest = null;

export const canReadAgain = (dataset) =>
  latest?.dataset.name === dataset.name && latest.dataset.created_at === dataset.created_at;

/** The form of the latest upload, to replace its dataset with another reading of the file. */
export function readAgain(dataset) {
  const named = [...latest.fields.keys()].filter((name) =>
    dataset.report.notes.some((note) => note.message.includes(`${name}=`)),
  );
  return uploadForm(latest.file, latest.fields, { replaces: dataset.name, named });
}

const suggestedName = (file) =>
  file.name
    .replace(/(\.\w{2,7})(\.gz|\.zip)?$/i, "")
    .replace(/[^\p{L}\p{N}_.-]+/gu, "-")
    .replace(/^[.-]+|-+$/g, "")
    .slice(0, 100) || "data";

function uploadForm(file, fields, { replaces, named = [], beside }) {
  const [front, rest] = [grid(), grid()];
  const arrange = () => {
    const isFront = (name) => name === "name" || named.includes(name) || fields.get(name).input.value;
    const chosen = (wanted) =>
      [...fields].filter(([name]) => Boolean(isFront(name)) === wanted).map(([, each]) => each);
    fill(front, chosen(true));
    fill(rest, chosen(false));
  };

  function ask(problem) {
    named = problem.status === 409 ? ["name"] : (problem.body.options ?? []);
    arrange();
    fields.get(named[0])?.input.focus();
  }

  async function submit() {
    const query = values(fields);
    try {
      if (query.name === replaces) {
        // The old reading goes only once the new one is known to work.
        await call("POST", "datasets", { query: { ...query, name: `${replaces}-${Date.now()}`, dry_run: true }, file });
        await call("DELETE", path`datasets/${replaces}`);
        replaces = null;
      }
      latest = { file, fields, dataset: await call("POST", "datasets", { query, file }) };
    } catch (problem) {
      ask(problem);
      throw problem;
    }
    if (element.isConnected) go(address("datasets", query.name));
  }

  arrange();
  const element = form({ label: "Upload", submit, beside }, front, fold("All reading options", rest));
  element.prepend(element.querySelector(".outcome"));
  return element;
}

export function dropZone() {
  const input = h("input", { type: "file", class: "unseen", onchange: () => take(input.files[0]) });
  const zone = h(
    "label",
    { class: "drop" },
    input,
    h("strong", {}, "Drop a file here, or ", h("span", {}, "choose one")),
    h("small", {}, "CSV, Excel, Parquet or JSON, just as it was exported."),
  );
  const element = h("div", {}, zone);

  function take(file) {
    if (!file) return;
    input.value = "";
    fill(
      element,
      card(
        { title: file.name },
        later(() => upload(file)),
      ),
    );
  }

  async function upload(file) {
    const { dry_run, ...schemas } = await querySchemas("/v1/datasets", "post");
    const fields = new Map(
      Object.entries({ name: schemas.name, ...schemas }).map(([name, schema]) => [name, schemaField(name, schema)]),
    );
    fields.get("name").input.value = suggestedName(file);
    const options = uploadForm(file, fields, { beside: plainButton("Cancel", () => fill(element, zone)) });
    // A form can be sent only once it is in the document.
    setTimeout(() => options.requestSubmit());
    return options;
  }

  // A drop anywhere on the page counts. Otherwise the browser would leave the page to open the file.
  for (const type of ["dragover", "dragleave", "drop"]) {
    const handle = (event) => {
      event.preventDefault();
      zone.classList.toggle("over", type === "dragover");
      if (type === "drop" && element.checkVisibility()) take(event.dataTransfer.files[0]);
    };
    addEventListener(type, handle, { signal: pageSignal() });
  }
  return element;
}
