import { call, download, get, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, setting, span, time } from "../lib/format.js";
import { action, destructive } from "../lib/forms.js";
import { address, go } from "../lib/navigation.js";
import { badge, empty, heading, trainButton } from "../lib/parts.js";
import { accuracyTab } from "./model/accuracy.js";
import { insideTab } from "./model/inside.js";
import { liveTab } from "./model/live.js";
import { versionsTab } from "./model/versions.js";
import { openingButton } from "./opening.js";

const TABS = new Map([
  ["accuracy", ["Accuracy", accuracyTab]],
  ["live", ["Live", liveTab]],
  ["versions", ["Versions", versionsTab]],
  ["inside", ["Inside", insideTab]],
]);

export async function modelPage({ name, query }) {
  const at = path`models/${name}`;
  const model = await get(at);
  const remove = () => call("DELETE", at).then(() => go(address("models")));
  const deletion = destructive("Delete", `Delete ${name}?`, "All its versions are deleted for good.", remove);
  if (!model.latest) {
    const train = trainButton("Train a version", { model: name });
    return [
      heading({ title: name, actions: deletion }),
      empty("It has no version", "Train one to use this model.", train),
    ];
  }
  const version = await get(path`models/${name}/versions/${query.version ?? model.champion ?? model.latest}`);
  const chosen = TABS.has(query.tab) ? query.tab : "accuracy";
  const tab = ([key, [label]]) =>
    h(
      "a",
      { href: address("models", name, { version: query.version, tab: key }), "aria-current": key === chosen && "page" },
      label,
    );
  return [
    heading({
      title: name,
      badges: [badge(`v${version.version}`), version.aliases.map((alias) => badge(alias, "accent"))],
      about: `${purpose(version)} Trained through ${version.freq ? "" : "step "}${time(version.trained_through)}.`,
      actions: [deletion, chosen === "live" ? liveDownload(version) : forecastDownload(version), openingButton([name])],
    }),
    h("nav", { class: "tabs", "aria-label": "Model" }, [...TABS].map(tab)),
    await TABS.get(chosen)[1]({ model, version, at: path`models/${name}/versions/${version.version}` }),
  ];
}

function purpose({ task, h: horizon, freq, columns, outputs }) {
  const some = (names) => (names.length > 4 ? count(names.length, "column") : setting(names));
  if (task === "sequence") return `Maps ${some(columns)} to ${some(outputs)}.`;
  return `Forecasts ${some(outputs)} up to ${span(freq, horizon)} ahead.`;
}

function liveDownload({ task, model }) {
  const save = () =>
    download(`${model}-live.csv`, "GET", path`models/${model}/forecasts`, { query: { format: "csv" } });
  return task === "forecast" && action("Download live forecasts", save);
}

function forecastDownload({ task, model, version, lineage }) {
  const options = { query: { format: "csv" }, json: { dataset: lineage.dataset } };
  const save = () => download(`${model}-forecast.csv`, "POST", path`models/${model}:${version}/forecast`, options);
  return task === "forecast" && lineage.dataset && action("Download forecast", save);
}
