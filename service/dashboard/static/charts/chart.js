// The one chart: lines, dots and bands over a shared axis, with a legend and a readout.
//
// A layer is { label, color, ds } with { values, dashed?, dots?, width? } or, for a band, { low, high }.
// A null value breaks a line, and an undefined one is passed over.

import { fill, h } from "../lib/dom.js";
import { number, time } from "../lib/format.js";
import { plainButton } from "../lib/forms.js";
import uPlot from "../vendor/uplot/uPlot.esm.js";
import { axes, clockAt, color, LOG_SCALE, position } from "./axes.js";

const BAND_ALPHA = "2b";

/** Lay every layer on the same positions. Returns those, their `ds` and one list for each line or band edge. */
function align(layers) {
  const placed = new Map([...new Set(layers.map((layer) => layer.ds))].map((ds) => [ds, ds.map(position)]));
  const labels = new Map([...placed].flatMap(([ds, xs]) => xs.map((x, i) => [x, ds[i]])));
  const xs = [...labels.keys()].sort((a, b) => a - b);
  const index = new Map(xs.map((x, i) => [x, i]));
  const spread = (layer, values) => {
    const line = Array(xs.length).fill(undefined);
    placed.get(layer.ds).forEach((x, i) => (line[index.get(x)] = values[i]));
    return line;
  };
  const lines = layers.map((layer) =>
    (layer.low ? [layer.high, layer.low] : [layer.values]).map((v) => spread(layer, v)),
  );
  return { xs, ds: xs.map((x) => labels.get(x)), lines };
}

/** A value with no neighbour would draw no line, so it gets a dot. */
function isolated(plot, series) {
  const given = [...plot.data[series].entries()].filter(([, value]) => value !== undefined);
  const blank = (i) => (given[i]?.[1] ?? null) === null;
  return given.filter((_, i) => !blank(i) && blank(i - 1) && blank(i + 1)).map(([at]) => at);
}

function seriesOf(layer) {
  const stroke = () => color(layer.color);
  if (layer.low) return [0, 1].map(() => ({ stroke: "transparent", width: 0, points: { show: false } }));
  if (layer.dots) return [{ stroke, paths: () => null, points: { show: true, size: 9, fill: stroke } }];
  const points = { show: false, filter: isolated, size: 5, fill: stroke };
  return [{ stroke, width: layer.width ?? 1.5, dash: layer.dashed && [5, 4].map((n) => n * devicePixelRatio), points }];
}

function swatch(layer) {
  const shape = layer.low ? "band" : layer.dots ? "dot" : layer.dashed ? "dashed" : "line";
  return h("i", { class: `swatch ${shape}`, style: { color: `var(--${layer.color})`, opacity: layer.shade ?? 1 } });
}

class Chart extends HTMLElement {
  options = {};
  #layers = [];
  #data;
  #plot;
  #pointedAt;
  #showAll = Object.assign(
    plainButton("Show all", () => this.showAll(), "quiet small"),
    { hidden: true },
  );
  #zoomIn = plainButton("Zoom in", () => this.#halve(), "quiet small");
  #canvas = h("div", { class: "canvas" });
  #legend = h("ul", { class: "legend" });
  #readout = h("div", { class: "readout", role: "status" });
  #resizes = new ResizeObserver(() => (this.#plot ? this.#plot.setSize(this.#size()) : this.#create()));
  #repaint = () => this.#plot?.redraw(true, true);

  connectedCallback() {
    fill(this, h("header", {}, this.#legend, this.#showAll, this.#zoomIn), this.#canvas, this.#readout);
    this.#resizes.observe(this.#canvas);
    this.onkeydown = (event) => this.#press(event);
    this.onblur = () => this.#plot?.setCursor({ left: -10, top: -10 });
    addEventListener("themechange", this.#repaint);
  }

  disconnectedCallback() {
    this.#resizes.disconnect();
    removeEventListener("themechange", this.#repaint);
    this.#destroy();
  }

  /** Draw these layers in place of any before. A zoom that the reader chose is kept. */
  show(layers) {
    const same = layers.length === this.#layers.length && layers.every((l, i) => l.label === this.#layers[i].label);
    const was = typeof this.#data?.ds[0];
    [this.#layers, this.#data] = [layers, align(layers)];
    fill(
      this.#legend,
      layers.map((layer) => h("li", {}, swatch(layer), layer.label)),
    );
    if (this.#plot && same && was === typeof this.#data.ds[0]) {
      const kept = !this.#showAll.hidden && !this.options.onZoom;
      this.#plot.setData(this.#columns(), !kept);
      if (kept) this.#plot.redraw();
    } else {
      this.#destroy();
      this.#create();
    }
    return this;
  }

  showAll() {
    if (this.#showAll.matches(":focus")) this.#zoomIn.focus();
    this.#showAll.hidden = true;
    if (this.options.onZoom) this.options.onZoom();
    else this.#plot?.setData(this.#columns());
  }

  #columns = () => [this.#data.xs, ...this.#data.lines.flat()];

  #size = () => ({ width: this.#canvas.clientWidth, height: this.#canvas.clientHeight });

  #destroy() {
    this.#plot?.destroy();
    this.#plot = null;
    this.#showAll.hidden ||= !this.options.onZoom;
  }

  #create() {
    if (!this.#data || !this.#canvas.clientWidth) return;
    const { log, xLabel } = this.options;
    const isTime = typeof this.#data.ds[0] === "string";
    const [series, bands] = [[{}], []];
    for (const layer of this.#layers) {
      if (layer.low)
        bands.push({ series: [series.length, series.length + 1], fill: () => color(layer.color) + BAND_ALPHA });
      series.push(...seriesOf(layer));
    }
    const options = {
      ...this.#size(),
      series,
      bands,
      axes: axes({ time: isTime, xLabel, log }),
      scales: { x: { time: isTime }, y: log ? LOG_SCALE : {} },
      padding: [8, 20, 0, 0],
      legend: { show: false },
      cursor: { y: false, drag: { x: true, dist: 8, setScale: false }, points: { size: 7, width: 0 } },
      tzDate: (seconds) => clockAt(seconds, this.#data.ds[this.#nearest(seconds)]),
      hooks: { setCursor: [(plot) => this.#read(plot)], setSelect: [(plot) => this.#select(plot)] },
    };
    this.#plot = new uPlot(options, this.#columns(), this.#canvas);
    this.#plot.over.addEventListener("dblclick", () => this.showAll());
  }

  #nearest(x) {
    const at = this.#data.xs.findIndex((each) => each >= x);
    return at < 0 ? this.#data.xs.length - 1 : at;
  }

  #select(plot) {
    const { left, width } = plot.select;
    if (!width) return;
    this.#zoom(plot.posToVal(left, "x"), plot.posToVal(left + width, "x"));
    plot.setSelect({ width: 0, height: 0 }, false);
  }

  /** Zoom towards the point that was last read, or else towards the end. */
  #halve() {
    if (!this.#plot) return;
    const { min, max } = this.#plot.scales.x;
    const towards = Math.max(min, Math.min(max, this.#pointedAt ?? max));
    this.#zoom((min + towards) / 2, (towards + max) / 2);
  }

  #zoom(min, max) {
    const [first, last] = [min, max].map((x) => this.#nearest(x));
    if (first === last) return;
    this.#showAll.hidden = false;
    if (this.options.onZoom) this.options.onZoom(this.#data.ds[first], this.#data.ds[last]);
    else this.#plot.setScale("x", { min: this.#data.xs[first], max: this.#data.xs[last] });
  }

  #read(plot) {
    const { idx, left } = plot.cursor;
    if (left < 0 || (this.#data.ds[idx] ?? null) === null) return void fill(this.#readout);
    this.#pointedAt = this.#data.xs[idx];
    const rows = this.#layers.map((layer, i) => {
      const found = this.#data.lines[i].map((line) => line[idx] ?? null).reverse();
      return (
        found[0] !== null &&
        h("p", {}, swatch(layer), h("span", {}, layer.label), h("b", {}, found.map(number).join(" to ")))
      );
    });
    fill(this.#readout, h("strong", {}, `${this.options.xLabel ?? ""} ${time(this.#data.ds[idx])}`), rows);
    const [x, width] = [left + plot.over.offsetLeft, this.#readout.offsetWidth];
    this.#readout.style.left = `${Math.max(0, x > this.clientWidth / 2 ? x - width - 14 : x + 14)}px`;
  }

  #press(event) {
    if (!this.#plot || event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key === "+") return this.#halve();
    if (event.key === "-") return this.showAll();
    const [first, last] = this.#plot.series[0].idxs;
    const at = this.#plot.cursor.idx ?? last + 1;
    const stride = event.shiftKey ? Math.ceil((last - first) / 20) : 1;
    const wanted = { ArrowLeft: at - stride, ArrowRight: at + stride, Home: first, End: last }[event.key];
    if (wanted === undefined) return;
    event.preventDefault();
    const x = this.#data.xs[Math.max(first, Math.min(last, wanted))];
    this.#plot.setCursor({ left: this.#plot.valToPos(x, "x"), top: 10 });
  }
}

customElements.define("elman-chart", Chart);

/** Options: `xLabel`, `log`, `tall`, and `onZoom(start, end)`, which takes over zooming and gets nothing to undo it. */
export function chart(label, options = {}) {
  const described = `${label}. The arrow keys read its values, plus zooms in and minus shows all.`;
  const element = h("elman-chart", {
    class: options.tall && "tall",
    tabindex: 0,
    role: "figure",
    "aria-label": described,
  });
  return Object.assign(element, { options });
}

/** The layers of a forecast table: each band that it has, widest first, and its middle. */
export function fan(forecast) {
  const levels = Object.keys(forecast)
    .filter((name) => name.startsWith("lo-"))
    .map((name) => name.slice(3));
  const { ds } = forecast;
  const bands = levels
    .sort((a, b) => b - a)
    .map((level, i) => ({
      label: `${level}% band`,
      color: "accent",
      shade: 0.2 + 0.15 * i,
      ds,
      low: forecast[`lo-${level}`],
      high: forecast[`hi-${level}`],
    }));
  return [{ label: "Forecast", color: "accent", width: 2, ds, values: forecast.yhat }, ...bands];
}
