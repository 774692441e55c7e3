// The form that sends a session one reading.

import { call } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { number, time } from "../lib/format.js";
import { field, form, grid } from "../lib/forms.js";
import { card, needs, notice } from "../lib/parts.js";
import { parsed } from "../lib/schema.js";

/** `expect(ds, history)` tells the card of the next step, and of what the columns hold. */
export function readingCard(at, session, columns) {
  const ds = h("input", { placeholder: "the next step", autocomplete: "off" });
  const inputs = new Map(columns.map((name) => [name, h("input", { autocomplete: "off" })]));
  const replace = h("input", { type: "checkbox" });
  const answer = h("div", { class: "stack", role: "status" });
  let isLabel = () => false;

  async function submit() {
    const given = [...inputs]
      .filter(([, input]) => input.value)
      .map(([name, { value }]) => [name, isLabel(name) ? value : parsed(value)]);
    if (ds.value) given.push(["ds", session.freq ? ds.value : parsed(ds.value)]);
    fill(answer);
    const query = { on_conflict: replace.checked ? "replace" : null };
    const reply = await call("POST", `${at}/observations`, {
      query,
      json: { observations: [Object.fromEntries(given)] },
    });
    fill(answer, describe(reply));
    for (const input of inputs.values()) input.value = "";
    ds.value = ds.defaultValue = reply.forecast?.ds[0] ?? "";
  }

  function expect(next, history) {
    isLabel = (name) => history[name].some((value) => typeof value === "string");
    // What the reader is typing stays, and so does the time that it is for.
    const untouched = ds.value === ds.defaultValue && ![...inputs.values()].some((input) => input.value);
    if (untouched) ds.value = ds.defaultValue = next ?? "";
  }

  const fields = grid(
    field(session.freq ? "Time" : "Step", ds),
    [...inputs].map(([name, input]) => field(name, input)),
  );
  const beside = h("label", { class: "tick" }, replace, "Replace a stored value");
  const about = "The same call that a device makes.";
  const element = card({ title: "Send a reading", about }, form({ label: "Send", submit, beside }, fields), answer);
  return Object.assign(needs("ingest", element), { expect });
}

function describe(reply) {
  if (reply.anomaly)
    return notice("warn", `Stored, and flagged as an anomaly with a score of ${number(reply.anomaly_score)}.`);
  if (reply.too_old) return notice("warn", "Stored, but too old to change the forecast.");
  const text = reply.duplicates
    ? "The session already had this reading."
    : `Stored. The latest step is ${time(reply.cutoff)}.`;
  return notice("good", text);
}
