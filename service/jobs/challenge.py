"""`promote: "if_better"`: score the new version against the champion, on rows that neither has seen."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import sqlalchemy as sa

from elman_engine.streaming import Integers
from service.datasets import store as datasets
from service.jobs.attempt import Attempt
from service.jobs.planning import unknown_label
from service.jobs.schemas import Verdict
from service.models import store
from service.models.panels import Table, scored_columns
from service.models.publishing import Draft, signature
from service.models.rolling import Rolling
from service.models.schemas import Provenance


class ChampionChanged(Exception):
    """Another version was promoted while the comparison ran."""


@dataclass(frozen=True)
class Comparison:
    champion_id: int | None
    verdict: Verdict

    def verdict_if_current(self, db: sa.Connection, model: str) -> Verdict:
        if store.champion_id(db, model) != self.champion_id:
            raise ChampionChanged
        return self.verdict


def hold_out(table: Table, seen_through: int, h: int) -> Table:
    """Keep the latest rows from training, for the comparison.

    That is the last third of what is new to the champion, but at most a fifth of the longest series and at least
    one horizon. The end is that of the median series, so that one device with a fast clock does not decide.
    """
    ends = np.sort(table.panel.clock[table.panel.bounds[1:] - 1])
    ends = ends[ends >= seen_through + h]
    if not len(ends):
        return table
    end = int(ends[(len(ends) - 1) // 2])
    held = max(h, min((end - seen_through) // 3, int(table.lengths.max()) // 5))
    earlier = table.head(table.rows_through(end - held)).without_empty_series()
    return earlier if earlier.ids else table


def compare(attempt: Attempt, draft: Draft, revision: datasets.Revision) -> Comparison:
    champion_id = attempt.read(lambda db: store.champion_id(db, attempt.job.model))
    if champion_id is None:
        return Comparison(None, Verdict(promoted=True, reason="The model had no champion."))
    row = attempt.read(lambda db: store.stored_version(db, champion_id))
    champion = store.load(row)
    if obstacle := _obstacle(champion, draft, revision):
        reason = f"It cannot be compared with the champion, {champion}: {obstacle.rstrip('.')}."
        return Comparison(champion_id, Verdict(promoted=False, reason=reason))
    seen = max(Provenance.model_validate(row.provenance), draft.provenance, key=lambda one: one.trained_through_clock)
    score = _forecast_errors if draft.model.kind == "forecast" else _sequence_errors
    old, new = score(attempt, (champion.model, draft.model), revision, seen.trained_through_clock)
    if old is None or new is None:
        reason = (
            f"There are too few rows after {seen.trained_through} to compare it with the champion, {champion}, "
            "on data that neither has seen. Train again when more have arrived."
        )
        return Comparison(champion_id, Verdict(promoted=False, reason=reason))
    reason = (
        f"On the rows after {seen.trained_through}, which neither had seen, its error is {new:.4g} "
        f"and that of the champion, {champion}, is {old:.4g}."
    )
    return Comparison(champion_id, Verdict(promoted=new < old, reason=reason, champion_score=old, challenger_score=new))


def _obstacle(champion: store.LoadedVersion, draft: Draft, revision: datasets.Revision) -> str | None:
    old, new = signature(champion.model), signature(draft.model)
    if (old.task, [column.name for column in old.outputs]) != (new.task, [column.name for column in new.outputs]):
        return "they have different tasks or targets"
    if label := unknown_label(old, revision.rules):
        return f'the champion has no output for the label "{label}"'
    ours, theirs = revision.rules.grid, champion.rules.grid
    if (ours.timezone, ours.width) != (theirs.timezone, theirs.width):
        return "their data differ in frequency or time zone"
    return revision.rules.fits(champion.rules, scored_columns(champion.model))


def _forecast_errors(
    attempt: Attempt, models: tuple[Any, Any], revision: datasets.Revision, seen_through: int
) -> list[float | None]:
    """The error of each over the same windows, on the same scale."""

    def choose(whole: Table) -> tuple[Table, Integers]:
        table = whole.through_last_target()
        first_rows = table.rows_through(seen_through)
        # A series that began after the cut gets the first half of its rows as history.
        return table, np.where(first_rows > 0, first_rows, np.maximum(table.lengths // 2, 1))

    alike = {"h": min(model.h for model in models), "season": models[0].season}
    metrics = [Rolling(model, revision, choose).run(attempt.read, **alike).metrics for model in models]
    measure = "mae" if any(scores["mase"] is None for scores in metrics) else "mase"
    return [scores[measure] for scores in metrics]


def _sequence_errors(
    attempt: Attempt, models: tuple[Any, Any], revision: datasets.Revision, seen_through: int
) -> list[float | None]:
    def read(model: Any, db: sa.Connection) -> Table:
        return Table.of(revision.rules, datasets.read_series(db, revision), scored_columns(model))

    def score(model: Any) -> float | None:
        table = attempt.read(partial(read, model))
        return model.score(table.panel, table.rows_through(seen_through))

    return [score(model) for model in models]
