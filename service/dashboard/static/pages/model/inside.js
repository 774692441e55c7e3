// How far back a version looks, and the gradient of one step's loss.

import { chart } from "../../charts/chart.js";
import { gradientTree } from "../../charts/tree.js";
import { compute } from "../../lib/api.js";
import { count } from "../../lib/format.js";
import { chooser } from "../../lib/forms.js";
import { card, later } from "../../lib/parts.js";

const DEPTHS = [0, 1, 2, 3, 5, 10].map((steps) => [steps, `${count(steps, "step")} back`]);
const FIRST_DEPTH = 2;

export function insideTab({ at }) {
  const profile = later(async () => {
    const { profile } = await compute(`${at}/memory-profile`, {});
    // Zero has no place on a logarithmic axis.
    const values = profile.map((size) => size || null);
    const plot = chart("Memory profile", { log: values.some(Boolean), xLabel: "Steps back" });
    return plot.show([{ label: "Size of the gradient", color: "accent", width: 2, ds: [...profile.keys()], values }]);
  });
  const tree = later(async (steps = FIRST_DEPTH) =>
    gradientTree(await compute(`${at}/trace`, { bptt_steps: Number(steps) })),
  );
  return [
    card(
      {
        title: "Memory profile",
        about: "How much of a step's error reaches each earlier step. A steep fall is a short memory.",
      },
      profile,
    ),
    card(
      {
        title: "Gradient tree",
        about: "One step's loss, followed back to the weights. A thicker line carries a larger gradient.",
        actions: chooser("Depth", DEPTHS, FIRST_DEPTH, tree.load),
      },
      tree,
    ),
  ];
}
