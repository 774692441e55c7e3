// Where a `ds` lies on an axis, and how ticks are written.

import uPlot from "../vendor/uplot/uPlot.esm.js";

const [MINUTE, HOUR, DAY] = [60, 3600, 86_400];
const OFFSET = /(?:Z|([+-])(\d\d):(\d\d)(?::\d\d)?)$/;
const FONT = "12px Inter, sans-serif";
const DATE = "{D} {MMM}";
const clock = (format) => [format, `\n${DATE} {YYYY}`, null, `\n${DATE}`, null, null, null, 1];
// By the distance between ticks: a format, then what to add where the year, month, day and so on change.
const TIME_TICKS = [
  [365 * DAY, "{YYYY}", null, null, null, null, null, null, 1],
  [28 * DAY, "{MMM}", "\n{YYYY}", null, null, null, null, null, 1],
  [DAY, DATE, "\n{YYYY}", null, null, null, null, null, 1],
  [MINUTE, ...clock("{HH}:{mm}")],
  [1, ...clock("{HH}:{mm}:{ss}")],
  [0.001, ...clock("{mm}:{ss}.{fff}")],
];
const WHOLE_STEPS = Array.from({ length: 15 }, (_, power) => [1, 2, 5].map((n) => n * 10 ** power)).flat();

const plain = new Intl.NumberFormat("en", { maximumSignificantDigits: 10 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 10 });

export const color = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

/** Seconds since 1970, where a time without an offset counts as UTC. A step number is its own position. */
export function position(ds) {
  if (typeof ds === "number") return ds;
  return Date.parse(ds.includes("T") && !OFFSET.test(ds) ? `${ds}Z` : ds) / 1000;
}

/** A Date whose local fields show the clock at `seconds`, in the offset of a `ds` near it. */
export function clockAt(seconds, near) {
  const [, sign, hours, minutes] = OFFSET.exec(near) ?? [];
  const offset = sign ? Number(`${sign}1`) * (hours * HOUR + minutes * MINUTE) : 0;
  return uPlot.tzDate(new Date((seconds + offset) * 1000), "UTC");
}

function tick(value) {
  if (value === null) return "";
  const size = Math.abs(value);
  if (size && (size < 1e-4 || size >= 1e15)) return Number(value.toPrecision(10)).toExponential();
  return (size >= 1e5 ? compact : plain).format(value);
}

const ticks = (_, values) => values.map(tick);
const widest = (_, texts) => 16 + 7.5 * Math.max(2, ...(texts ?? []).map((text) => text.length));

/** uPlot's own logarithmic ticks never end below 1e-22, which a vanishing gradient reaches. */
function powersOfTen(_, __, min, max) {
  const [low, high] = [min, max].map((end) => Math.round(Math.log10(end)));
  const stride = Math.max(1, Math.ceil((high - low) / 6));
  return Array.from({ length: Math.floor((high - low) / stride) + 1 }, (_, i) =>
    Number(`1e${high - i * stride}`),
  ).reverse();
}

export const LOG_SCALE = {
  distr: 3,
  range: (_, min, max) => [10 ** Math.floor(Math.log10(min)), 10 ** Math.floor(Math.log10(max) + 1)],
};

export function axes({ time, xLabel, log }) {
  const shared = { font: FONT, labelFont: FONT, stroke: () => color("muted"), ticks: { show: false } };
  const steps = { values: ticks, incrs: WHOLE_STEPS, size: 28, label: xLabel, labelSize: 18 };
  const grid = { stroke: () => color("grid"), width: 1 };
  return [
    { ...shared, grid: { show: false }, space: 70, ...(time ? { values: TIME_TICKS, size: 44 } : steps) },
    {
      ...shared,
      grid,
      values: ticks,
      size: widest,
      space: 40,
      ...(log && { splits: powersOfTen, filter: (_, splits) => splits }),
    },
  ];
}
