"""Find the columns that tell series apart, and read them."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from elman_engine.streaming import Integers
from service.datasets import limits
from service.datasets.reading import words
from service.datasets.reading.kinds import Kind
from service.datasets.reading.room import past_limit
from service.datasets.reading.table import Codes, Table, encoded, ranked, sample, take, texts

_ROWS_LOOKED_AT = 100_000
_CANDIDATES = 30


def choose(table: Table, kinds: Sequence[Kind], free: Sequence[int], times: Integers | None) -> list[int]:
    """Take columns that are named as ids, or that are needed to tell apart the rows of one time."""
    ranks = {i: words.id_rank(table.names[i]) for i in free}
    if exact := [i for i in free if ranks[i] == 3]:
        return exact[:1]
    numbers = [i for i in free if kinds[i] == "number"]
    candidates = [
        i
        for i in sorted(free, key=lambda i: (-ranks[i], kinds[i] == "number"))
        if ranks[i] >= 0
        and (kinds[i] == "text" or (ranks[i] > 1 and kinds[i] != "missing") or _may_number_series(table, i, numbers))
    ][:_CANDIDATES]
    if len(free) < 2 or not candidates:
        return []
    chosen = _by_repeats(table, kinds, candidates, ranks, times) if times is not None else []
    return chosen or next(([i] for i in candidates if _names_series(table, i, ranks[i], times is not None)), [])


def _may_number_series(table: Table, i: int, numbers: Sequence[int]) -> bool:
    if i not in numbers or len(numbers) < 2 or (i == numbers[-1] and not words.id_rank(table.names[i])):
        return False
    return all(cell.isdigit() for cell in sample(table.columns[i], 20) if cell)


def _names_series(table: Table, i: int, rank: int, has_times: bool) -> bool:
    """Where times do not repeat, only a name tells. A column with a new value in each row numbers the rows."""
    if not rank or (rank == 1 and not table.names[i].lower().endswith("id")):
        return False
    codes = encoded(table.columns[i])[0]
    count = np.count_nonzero(np.bincount(codes))
    in_runs = np.count_nonzero(np.diff(codes)) + 1 == count
    return bool((in_runs or rank > 1) and count <= max(len(codes) // 2, 1))


def _by_repeats(
    table: Table, kinds: Sequence[Kind], candidates: Sequence[int], ranks: dict[int, int], times: Integers
) -> list[int]:
    rows = np.arange(min(len(table), _ROWS_LOOKED_AT))
    if len(table) > _ROWS_LOOKED_AT:
        picked = times[np.random.default_rng(0).integers(len(times), size=200)]
        rows = np.flatnonzero(pc.is_in(pa.array(times), pa.array(picked)).to_numpy(zero_copy_only=False))
        crowd = len(rows) // _ROWS_LOOKED_AT + 1
        rows = rows[np.isin(times[rows], np.unique(picked)[::crowd])]
        times = times[rows]
    _, base, counts = np.unique(times, return_inverse=True, return_counts=True)
    codes = {i: encoded(take(table.columns[i], rows))[0] for i in candidates}

    def told_apart(columns: Sequence[int]) -> int:
        return int(_combined([base, *(codes[i] for i in columns)]).max()) + 1

    chosen: list[int] = []
    told = len(counts)
    for i in candidates:
        # A few repeats are a clock change or a mistake, and any column with many values would tell them apart.
        allowed = ranks[i] > 0 or (len(counts) < 0.8 * len(times) and codes[i].max() < 2 * counts.max())
        is_row_number = codes[i].max() + 1 == len(times) > counts.max() and (kinds[i] == "number" or ranks[i] < 2)
        if told < len(times) and allowed and not is_row_number:
            now = told_apart([*chosen, i])
            if now - told >= (len(times) - told) / 2 or (
                now > 1.5 * told and (ranks[i] or kinds[i] == "text" or now >= 2 * told)
            ):
                chosen, told = [*chosen, i], now
    if told < 0.98 * len(times):
        # What is left are readings that share a time. Numbers that helped by chance are no ids.
        chosen = [i for i in chosen if ranks[i] or kinds[i] == "text"]
        told = told_apart(chosen)
    for i in reversed(chosen):
        if told_apart(others := [own for own in chosen if own != i]) == told:
            chosen = others
    return sorted(chosen)


def _combined(codes: Sequence[Codes | Integers]) -> Codes:
    """Number the distinct combinations, in the order in which they first appear."""
    joined = codes[0]
    for own in codes[1:]:
        joined = pa.array(joined.astype(np.int64) * (int(own.max()) + 1) + own).dictionary_encode().indices.to_numpy()
    return joined.astype(np.int32, copy=False)


def read(table: Table, columns: Sequence[int]) -> tuple[Codes, list[str]]:
    """Return each row's series, and the ids in order. Several columns are joined by `/`."""
    parts = [encoded(table.columns[i]) for i in columns]
    codes = _combined([own for own, _ in parts])
    if max(int(codes.max()), *(len(cells) - 2 for _, cells in parts)) >= limits.MAX_SERIES:
        raise past_limit("series", limits.MAX_SERIES, "Split it, or check id_col")
    if len(parts) > 1:
        rows = np.zeros(int(codes.max()) + 1, np.int64)
        rows[codes] = np.arange(len(codes), dtype=np.int32)
        parts = [(own, cells.take(own[rows])) for own, cells in parts]
    by_part = [texts(cells) for _, cells in parts]
    codes, ids = ranked(codes, ["/".join(own) if any(own) else "" for own in zip(*by_part, strict=True)])
    if len(longest := max(ids, key=len)) > limits.MAX_LABEL_CHARACTERS:
        problem = f"is longer than the limit of {limits.MAX_LABEL_CHARACTERS} characters. Shorten it"
        raise table.refusal(int(np.argmax(codes == ids.index(longest))), columns[0], problem)
    return codes, ids
