"""Score each reading against the forecast that was made before it."""

from math import isnan
from typing import Any

from service.sessions.live import Live

# Running errors are plain means of the first SPAN readings, and exponential means from then on.
SPAN = 100


def score(live: Live, result: list[float], threshold: float, now: float) -> list[Any] | None:
    """Update the session's running errors from a row of `Streams.advance`. Return [anomaly score, anomaly]."""
    y, yhat, low, high, seasonal_naive, _, anomaly_score = result
    if not isnan(y + yhat + seasonal_naive):
        live.scored += 1
        rate = 1 / live.scored if live.scored < SPAN else 1 / SPAN
        live.mae += rate * (abs(y - yhat) - live.mae)
        live.seasonal_naive_mae += rate * (abs(y - seasonal_naive) - live.seasonal_naive_mae)
        live.coverage += rate * ((low <= y <= high) - live.coverage)
    if isnan(anomaly_score):
        return None
    if anomaly := anomaly_score > threshold:
        live.anomalies += 1
        live.anomaly_at = now
    return [(anomaly_score * 100 + 0.5) // 1 / 100, anomaly]  # two decimals, at a tenth of the cost of round()
