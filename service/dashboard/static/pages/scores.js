// Scores, always beside their baselines. Every figure comes from the API.

import { count, number, percent, ratio } from "../lib/format.js";
import { stat, stats } from "../lib/parts.js";

export const headlineError = (metrics) => metrics?.mase ?? metrics?.mae ?? metrics?.score;

const tone = (beats) => (beats === true ? "good" : beats === false ? "bad" : "");

/** An error as a multiple of seasonal naive's. */
export const relativeTone = (relative) => tone(relative === null || relative === undefined ? null : relative < 1);

export function heldOutStats(task, metrics) {
  if (task === "sequence") {
    return stats(
      stat("Error", number(metrics.score), "Lower is better", tone(metrics.beats_baseline)),
      stat("Baseline", number(metrics.baseline_score), "The error of a constant answer"),
    );
  }
  const { mase, seasonal_naive, naive } = metrics;
  return stats(
    stat(
      "MASE",
      ratio(mase),
      metrics.mase_reason ?? `Seasonal naive ${ratio(seasonal_naive?.mase)} · naive ${ratio(naive?.mase)}`,
    ),
    stat(
      "Against seasonal naive",
      times(metrics.relative_mae),
      "Below 1× is better",
      tone(metrics.beats_seasonal_naive),
    ),
    stat("Mean absolute error", number(metrics.mae), `Over ${count(metrics.n_windows ?? 0, "held-out window")}`),
    stat(`Inside the ${metrics.level ?? 80}% band`, percent(metrics.coverage), "Of the held-out readings"),
  );
}

export const times = (relative) => (typeof relative === "number" ? `${relative.toFixed(2)}×` : number(relative));

/** The live scores of a session or of a model. */
export const liveStats = (scores) =>
  stats(
    stat("Against seasonal naive", times(scores.relative_mae), "One step ahead", relativeTone(scores.relative_mae)),
    stat("Mean absolute error", number(scores.mae), `Seasonal naive ${number(scores.seasonal_naive_mae)}`),
    stat("Inside the 80% band", percent(scores.coverage), `${count(scores.scored, "reading")} scored`),
    stat("Anomalies", number(scores.anomalies), "Readings far from their forecast"),
  );
