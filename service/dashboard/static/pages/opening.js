// The dialog that opens sessions.

import { call } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { field, formDialog, plainButton, select } from "../lib/forms.js";
import { Problem } from "../lib/http.js";
import { address, go } from "../lib/navigation.js";
import { needs } from "../lib/parts.js";

export const openingButton = (models) =>
  needs(
    "ingest",
    plainButton("Open sessions", () => openSessions(models), "primary"),
  );

function openSessions(models) {
  const model = select(models);
  const series = h("textarea", { rows: 3, placeholder: "every series" });
  const prefix = h("input", { placeholder: "none", autocomplete: "off" });

  async function submit() {
    const ids = series.value.split("\n").filter(Boolean);
    const json = { model: model.value, prefix: prefix.value, unique_ids: ids.length ? ids : null };
    const { results, opened, errors } = await call("POST", "sessions", { json });
    if (errors) {
      const { error } = results.find((result) => result.error);
      throw new Problem({
        ...error,
        detail: `${count(opened, "session")} opened, and ${errors} did not. ${error.detail}`,
      });
    }
    go(
      results.length === 1
        ? address("sessions", results[0].session)
        : address("sessions", null, { model: model.value }),
    );
  }

  formDialog(
    models.length > 1 ? "Open sessions" : `Open sessions on ${models[0]}`,
    { label: "Open", submit },
    h("p", {}, "Each session continues one series of the training data, and follows the model's champion."),
    models.length > 1 && field("Model", model),
    field("Series", series, "One id on each line."),
    field("Prefix", prefix, "A session is named this, then its series' id."),
  );
}
