// Fields made from the OpenAPI document, so that choices, defaults and help are always the API's own.

import { h } from "./dom.js";
import { setting } from "./format.js";
import { field, select } from "./forms.js";
import { send } from "./http.js";

let reference;

async function openapi() {
  reference ??= await (await send("openapi.json")).json();
  return reference;
}

export const bodySchemas = async (name) => (await openapi()).components.schemas[name].properties;

export async function querySchemas(route, method) {
  const { parameters } = (await openapi()).paths[route][method];
  return Object.fromEntries(parameters.map(({ name, schema }) => [name, schema]));
}

const variants = (schema) =>
  schema.$ref
    ? variants(reference.components.schemas[schema.$ref.split("/").pop()])
    : (schema.anyOf?.flatMap(variants) ?? [schema]);

const choicesOf = (variant) =>
  variant.enum ?? (variant.const ? [variant.const] : variant.type === "boolean" ? [true, false] : null);

/** What is no JSON goes as text, for the API to judge. */
export function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

/** A control, and how to turn its text into a value. */
function control(schema) {
  const kinds = variants(schema).filter((variant) => variant.type !== "null");
  const hasDefault = (schema.default ?? []).length !== 0;
  const placeholder = hasDefault ? setting(schema.default) : "default";
  const choices = kinds.every(choicesOf) && kinds.flatMap(choicesOf);
  if (choices) {
    const options = choices.map((choice, i) => [i, setting(choice)]);
    return [select([["", hasDefault ? `${placeholder} (default)` : placeholder], ...options]), (i) => choices[i]];
  }
  const [{ type, items }] = kinds;
  if (items?.type === "string") {
    return [h("textarea", { rows: 1, placeholder: "one on each line" }), (text) => text.split("\n").filter(Boolean)];
  }
  const input = h("input", { placeholder, autocomplete: "off", autocapitalize: "off", spellcheck: "false" });
  const list = (text) => (text.match(/[^\s,]+/g) ?? []).map(parsed);
  return [input, { array: list, string: String }[type] ?? parsed];
}

/** A field whose `read()` gives its value, or undefined where it is left to the API. */
export function schemaField(name, schema, label = h("code", {}, name)) {
  const [input, convert] = control(schema);
  const read = () => (input.value === "" ? undefined : convert(input.value));
  return Object.assign(field(label, input, schema.description), { input, read });
}

/** The values of a Map of fields, without those that are empty. */
export function values(fields) {
  const pairs = [...fields].map(([name, each]) => [name, each.read()]);
  return Object.fromEntries(pairs.filter(([, value]) => value !== undefined && value.length !== 0));
}
