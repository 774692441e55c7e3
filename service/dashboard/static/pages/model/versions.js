// A model's versions, and the moves of its aliases.

import { call, download, get, path } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { NOTHING, ratio, time } from "../../lib/format.js";
import { action, field, formDialog, plainButton } from "../../lib/forms.js";
import { address, reload } from "../../lib/navigation.js";
import { badge, card, empty, fold, moment, needs, settingsList, trainButton } from "../../lib/parts.js";
import { pagedTable } from "../../lib/table.js";
import { headlineError, times } from "../scores.js";

const MOVES = [
  { label: "Alias", cell: (move) => move.alias },
  { label: "Move", cell: (move) => `${move.from_version ? `v${move.from_version} ` : ""}→ v${move.to_version}` },
  { label: "Reason", cell: (move) => move.reason ?? (move.rollback ? "Rolled back." : NOTHING) },
  { label: "By", minor: true, cell: (move) => move.by ?? NOTHING },
  { label: "When", minor: true, cell: (move) => moment(move.created_at) },
];

export async function versionsTab({ model, version, at }) {
  const moves = await get(path`models/${model.name}/promotions`);
  const canRollBack = moves.items.some((move) => move.alias === "champion" && move.from_version);
  const champion = path`models/${model.name}/aliases/champion`;
  const confirm = (title, label, method, target, json, ...fields) =>
    formDialog(
      title,
      { label, submit: () => call(method, target, { json: json?.() }).then(reload) },
      h("p", {}, "Sessions that follow the champion switch to it, and keep their history."),
      fields,
    );
  const promote = (number) => {
    const reason = h("input", { autocomplete: "off" });
    const json = () => ({ version: number, reason: reason.value || null });
    confirm(
      `Make version ${number} the champion?`,
      "Promote",
      "PUT",
      champion,
      json,
      field("Reason (optional)", reason),
    );
  };
  const promoteButton = (number) => plainButton("Promote", () => promote(number), "small");
  const rollBack = () => confirm("Go back to the previous champion?", "Roll back", "POST", `${champion}/rollback`);

  const columns = [
    {
      label: "Version",
      cell: (row) => [
        h("a", { href: address("models", model.name, { version: row.version }) }, `v${row.version}`),
        row.aliases.map((alias) => badge(alias, "accent")),
      ],
    },
    { label: "Held-out error", number: true, cell: (row) => ratio(headlineError(row.metrics)) },
    model.task === "forecast" && {
      label: "Against seasonal naive",
      number: true,
      minor: true,
      cell: (row) => times(row.metrics.relative_mae),
    },
    { label: "Trained through", minor: true, cell: (row) => time(row.trained_through) },
    { label: "Created", minor: true, cell: (row) => moment(row.created_at) },
    {
      label: h("span", { class: "unseen" }, "Actions"),
      number: true,
      cell: (row) => row.version !== model.champion && needs("admin", promoteButton(row.version)),
    },
  ].filter(Boolean);
  const train = trainButton("Train a new version", { model: model.name, version: version.version }, "");
  const save = action(`Export v${version.version}`, () =>
    download(`${model.name}-${version.version}.safetensors`, "GET", `${at}/export`),
  );
  return [
    card(
      { title: "Versions", actions: [save, train] },
      pagedTable(path`models/${model.name}/versions`, { columns, limit: 10 }),
    ),
    card(
      { title: "Promotions", actions: canRollBack && needs("admin", plainButton("Roll back", rollBack)) },
      pagedTable(path`models/${model.name}/promotions`, {
        columns: MOVES,
        limit: 10,
        nothing: empty("None yet", "Promote a version above."),
      }),
    ),
    card(
      {},
      fold(`Settings of v${version.version}`, settingsList(version.settings)),
      fold(`Lineage of v${version.version}`, settingsList(version.lineage)),
    ),
  ];
}
