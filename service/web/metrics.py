"""Prometheus metrics. Labels name routes and states, never a session, a model or a key."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate
from typing import TYPE_CHECKING

import sqlalchemy as sa
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric

from service.db import Database
from service.db.failures import explain
from service.db.tables import jobs, sessions

if TYPE_CHECKING:
    from service.web.guard import Gate

_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)


class Tally:
    """One route's requests. Only the event loop writes, so this needs none of the client library's locks."""

    def __init__(self) -> None:
        self.statuses: Counter[int] = Counter()
        self.buckets = [0] * (len(_BUCKETS) + 1)
        self.seconds = 0.0

    def add(self, status: int, seconds: float) -> None:
        self.statuses[status] += 1
        self.buckets[bisect_left(_BUCKETS, seconds)] += 1
        self.seconds += seconds


def traffic(gate: "Gate") -> Iterator[Metric]:
    labels = ["method", "route"]
    requests = CounterMetricFamily("elman_requests", "Requests answered.", labels=[*labels, "status"])
    durations = HistogramMetricFamily("elman_request_seconds", "Time to answer, streams apart.", labels=labels)
    for endpoint in gate.endpoints.all:
        tally, route = endpoint.tally, [endpoint.method, endpoint.template]
        for status, count in tally.statuses.items():
            requests.add_metric([*route, str(status)], count)
        if tally.statuses and not endpoint.is_stream:
            buckets = zip([*map(str, _BUCKETS), "+Inf"], accumulate(tally.buckets), strict=True)
            durations.add_metric(route, list(buckets), tally.seconds)
    yield from (requests, durations)
    yield GaugeMetricFamily("elman_requests_in_progress", "Requests being answered.", gate.requests.used)
    yield GaugeMetricFamily("elman_open_streams", "Open SSE streams and WebSockets.", gate.streams.used)


def storage(database: Database) -> list[Metric]:
    """What the database holds, or just that it is down."""
    try:
        with database.read() as db:
            stored = list(_stored(db))
    except Exception as error:
        if explain(error) is None:
            raise
        stored = []
    stored.append(GaugeMetricFamily("elman_database_up", "Whether the database answered.", bool(stored)))
    if database.checkpointer:
        size = database.checkpointer.log_bytes()
        stored.append(GaugeMetricFamily("elman_sqlite_wal_bytes", "Size of SQLite's write-ahead log.", size))
    return stored


def _stored(db: sa.Connection) -> Iterator[Metric]:
    status = jobs.jobs.c.status
    counts = dict(db.execute(sa.select(status, sa.func.count()).group_by(status)).all())
    by_status = GaugeMetricFamily("elman_jobs", "Jobs and trials in the database.", labels=["status"])
    for name in ("queued", "running", "succeeded", "failed", "cancelled"):
        by_status.add_metric([name], counts.get(name, 0))
    yield by_status
    for name, text, table in (
        ("elman_workers", "Workers that have not stopped or been replaced.", jobs.workers),
        ("elman_sessions", "Sessions in the database.", sessions.sessions),
    ):
        yield GaugeMetricFamily(name, text, db.scalar(sa.select(sa.func.count()).select_from(table)))
