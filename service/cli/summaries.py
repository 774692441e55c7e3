"""Replies, put into words."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from service.cli.terminal import cell, count

if TYPE_CHECKING:
    from elman_client.replies import Counts, Dataset, Scores


def extent(dataset: "Dataset") -> str:
    size = f"{count(dataset.n_series, 'series', 'series')}, {count(dataset.rows, 'row')}"
    step = f", freq {dataset.freq}" if dataset.freq else ""
    return f"{size}{step}, from {cell(dataset.start)} to {cell(dataset.end)}"


def accuracy(metrics: Mapping[str, Any] | None) -> str | None:
    """Held-out error beside the baselines."""
    if not metrics:
        return None
    if metrics.get("score") is not None:
        return f"{cell(metrics['score'])} (baseline {cell(metrics.get('baseline_score'))})"
    measure = next((name for name in ("mase", "mae") if metrics.get(name) is not None), None)
    if measure is None:
        return "not measured: too few rows"
    ours, seasonal, naive = (f"{one[measure]:.3g}" for one in (metrics, metrics["seasonal_naive"], metrics["naive"]))
    band = "" if metrics["coverage"] is None else f"; the {metrics['level']:g}% band held {metrics['coverage']:.0%}"
    return f"{measure.upper()} {ours} (seasonal naive {seasonal}, naive {naive}){band}"


def live_accuracy(scores: "Scores") -> str:
    if not scores.scored:
        return "no reading scored yet"
    return (
        f"MAE {cell(scores.mae)} (seasonal naive {cell(scores.seasonal_naive_mae)}); "
        f"the 80% band held {scores.coverage or 0:.0%} of {count(scores.scored, 'reading')}; "
        f"{count(scores.anomalies, 'anomaly', 'anomalies')}"
    )


def counts(reply: "Counts") -> str:
    among = {"late": reply.late, "replaced": reply.replaced, "too old to matter": reply.too_old}
    detail = ", ".join(f"{number:,} {what}" for what, number in among.items() if number)
    parts = [f"Logged {count(reply.accepted, 'reading')}" + (f" ({detail})" if detail else "")]
    parts += [count(reply.duplicates, "duplicate")] if reply.duplicates else []
    parts += [f"{count(reply.skipped, 'step')} passed as missing"] if reply.skipped else []
    return "; ".join(parts) + "."
