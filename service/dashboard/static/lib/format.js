// Numbers, times and settings as text.

export const NOTHING = "–";

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const significant = new Intl.NumberFormat("en", { maximumSignificantDigits: 4 });
const relative = new Intl.RelativeTimeFormat("en");
const PERIODS = {
  s: "second",
  min: "minute",
  h: "hour",
  D: "day",
  B: "business day",
  W: "week",
  MS: "month",
  ME: "month",
  QS: "quarter",
  QE: "quarter",
  YS: "year",
  YE: "year",
};
const UNITS = [
  ["day", 86_400],
  ["hour", 3600],
  ["minute", 60],
];

export function number(value) {
  if (typeof value !== "number") return value ?? NOTHING;
  const size = Math.abs(value);
  if (size >= 1e15 || (size && size < 1e-4)) return value.toExponential(2);
  return (size >= 1000 ? whole : significant).format(value);
}

/** A ratio near 1, such as MASE, with decimals that line up in a column. */
export const ratio = (value) => (value >= 0.01 && value < 1000 ? value.toFixed(3) : number(value));

export const percent = (share) => (typeof share === "number" ? `${Math.round(share * 100)}%` : NOTHING);

export const count = (n, one, many = `${one}s`) => `${whole.format(n)} ${n === 1 ? one : many}`;

/** A `ds` as the data has it, never moved to the browser's zone. */
export const time = (ds) =>
  String(ds ?? NOTHING)
    .replace(/T(\d\d:\d\d)(:00(?!\.))?/, " $1")
    .replace(/(?<=:\d\d)(?=[+-])/, " ");

/** The length of `steps` steps of a pandas frequency, in words where there are some. */
export function span(freq, steps = 1) {
  const [, size, unit] = /^(\d*)([a-zA-Z]+)/.exec(freq ?? "") ?? [];
  return PERIODS[unit]
    ? count(steps * (size || 1), PERIODS[unit])
    : `${count(steps, "step")}${freq ? ` of ${freq}` : ""}`;
}

export function ago(moment) {
  if (!moment) return NOTHING;
  const seconds = (Date.now() - Date.parse(moment)) / 1000;
  const [unit, size] = UNITS.find(([, size]) => seconds >= size) ?? [];
  return unit ? relative.format(-Math.floor(seconds / size), unit) : "just now";
}

export function duration(start, end) {
  if (!start) return NOTHING;
  const seconds = Math.max(0, (end ? Date.parse(end) : Date.now()) - Date.parse(start)) / 1000;
  if (seconds < 60) return `${seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
  return `${Math.floor(seconds / 60)} min ${Math.floor(seconds % 60)} s`;
}

export function setting(value) {
  if (Array.isArray(value)) return value.map(setting).join(", ") || NOTHING;
  if (value && typeof value === "object") return setting(Object.entries(value).map(([k, v]) => `${k} ${setting(v)}`));
  return Number.isInteger(value) || typeof value === "boolean" ? String(value) : number(value);
}
