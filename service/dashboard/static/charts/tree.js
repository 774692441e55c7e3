// The gradient trace, drawn from the loss on the left back to the earliest step on the right.

import { fill, h, svg } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { facts } from "../lib/parts.js";

const BOX = { width: 76, height: 40 };
const CELL = { width: 104, height: 54 };
const MARGIN = 2;
const NUMBERS_SHOWN = 4;
const MEANINGS = {
  J: "The loss",
  y: "The output",
  z: "The output before its activation",
  h: "The hidden state",
  a: "The hidden state before its activation",
  x: "The input",
  W_out: "The output weights",
  W_rec: "The recurrent weights",
  W_in: "The input weights",
  c: "The output bias",
  b: "The hidden bias",
};

const isWeight = (node) => /^(W_|[bc]$)/.test(node.name);

/** Give each node a column and a row. In a stack, a hidden state has two parents, and lies right of both. */
function arrange(trace) {
  const nodes = new Map(trace.nodes.map((node) => [node.id, { ...node, column: -1 }]));
  for (const node of nodes.values()) node.children = node.children.map((id) => nodes.get(id));
  const [root] = nodes.values();
  const deepen = (node, column) => {
    if (column <= node.column) return;
    node.column = column;
    node.children.forEach((child) => deepen(child, column + 1));
  };
  const reach = (node) => (node.reach ??= 1 + Math.max(0, ...node.children.map(reach)));
  // The longest chain goes straight on, and the other children hang below it.
  const freeRows = [];
  const place = (node, row) => {
    if (node.row !== undefined) return;
    node.row = Math.max(row, freeRows[node.column] ?? 0);
    freeRows[node.column] = node.row + 1;
    node.children
      .toSorted((a, b) => reach(b) - reach(a) || (b.name === "h") - (a.name === "h"))
      .forEach((child) => place(child, node.row));
  };
  deepen(root, 0);
  place(root, 0);
  return [...nodes.values()].map((node) =>
    Object.assign(node, { x: MARGIN + node.column * CELL.width, y: MARGIN + node.row * CELL.height }),
  );
}

function edge(parent, child, largest) {
  const [x0, y0, x1, y1] = [parent.x + BOX.width, parent.y + BOX.height / 2, child.x, child.y + BOX.height / 2];
  const middle = (x0 + x1) / 2;
  const width = 1 + 5 * Math.sqrt(child.norm / largest || 0);
  return svg("path", { d: `M${x0} ${y0}C${middle} ${y0} ${middle} ${y1} ${x1} ${y1}`, "stroke-width": width });
}

function numbers(value) {
  if (!Array.isArray(value)) return number(value);
  const all = value.flat();
  const shape = Array.isArray(value[0]) ? `${value.length} × ${value[0].length}` : value.length;
  return `${all.slice(0, NUMBERS_SHOWN).map(number).join(", ")}${all.length > NUMBERS_SHOWN ? ` … (${shape})` : ""}`;
}

export function gradientTree(trace) {
  const nodes = arrange(trace);
  const stacked = nodes.some((node) => node.layer > 0);
  const when = (node) => (node.step === trace.step ? "t" : `t−${trace.step - node.step}`);
  const layer = (node) => (stacked && node.layer !== null ? String(node.layer + 1) : "");
  const label = (node) =>
    isWeight(node) ? `${node.name}${layer(node)}` : `${node.name}${layer(node)} [${when(node)}]`;
  const details = h("div", { class: "notice info", role: "status" });

  const boxes = nodes.map((node) => {
    const choose = () => {
      boxes.forEach((other) => (other.ariaCurrent = other === box ? "true" : null));
      const meaning = `${MEANINGS[node.name] ?? node.name}, at step ${when(node)}`;
      fill(
        details,
        facts([
          [label(node), meaning],
          ["Value", numbers(node.value)],
          ["Gradient", numbers(node.gradient)],
        ]),
      );
    };
    const box = svg(
      "g",
      {
        transform: `translate(${node.x} ${node.y})`,
        class: isWeight(node) && "weight",
        tabindex: 0,
        role: "button",
        onfocus: choose,
        onclick: choose,
      },
      svg("rect", { ...BOX, rx: 8 }),
      svg("text", { x: BOX.width / 2, y: 17 }, label(node)),
      svg("text", { x: BOX.width / 2, y: 32 }, number(node.norm)),
    );
    return box;
  });
  boxes[0].dispatchEvent(new Event("click"));

  const extent = (key) => Math.max(...nodes.map((node) => node[key]));
  const largest = Math.max(...nodes.slice(1).map((node) => node.norm));
  const size = { width: extent("x") + BOX.width + MARGIN, height: extent("y") + BOX.height + MARGIN };
  const edges = nodes.flatMap((node) => node.children.map((child) => edge(node, child, largest)));
  return h(
    "div",
    { class: "stack" },
    h("div", { class: "tree" }, svg("svg", { ...size, role: "group", "aria-label": "Gradient tree" }, edges, boxes)),
    details,
  );
}
