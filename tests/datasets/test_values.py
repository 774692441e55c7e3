import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from elman_engine.streaming import Column
from service.datasets.grid import Grid
from service.datasets.rules import Rules
from service.errors import InvalidData
from tests.support.tables import csv, days, read, refusal


def column(cells, separator=";"):
    return csv(days(len(cells)), cells, f"ds{separator}y", separator)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.234,5", "2.000", "-3"], [1234.5, 2000, -3]),
        (['"1,234.5"', '"2,000"', "(3.5)"], [1234.5, 2000, -3.5]),
        (["1\u00a0234,5", "1'000", "−3"], [1234.5, 1000, -3]),
        (["12 %", "0,5 %"], [12, 0.5]),
        (["$3.10", "-$1,200", "$ 4"], [3.1, -1200, 4]),
        (["980 W", "1.2 kW", "0 W"], [980, 1200, 0]),
        (["1.500,5 m/s", "-2m/s", "0,5 m/s"], [1500.5, -2, 0.5]),
        (["1.5K", "2M", "17"], [1500, 2e6, 17]),
        (["-.17", "1E-3", "+4"], [-0.17, 0.001, 4]),
        (["987", "1,230", "640"], [987, 1230, 640]),
        (["TRUE", "false"], [1, 0]),
    ],
)
def test_a_number_is_read_alike_in_a_file_and_in_a_stream(cells, expected):
    found = read(column(cells))
    assert found.y == [found.rules.cell(0, cell.strip('"')) for cell in cells] == expected


@pytest.mark.parametrize("cells", [["1.234", "2.345"], ["1,234", "2,345"]])
def test_a_column_that_reads_either_way_is_refused_by_name(cells):
    assert '"y"' in refusal(column(cells))
    assert {read(column(cells), decimal=mark).y[0] for mark in ".,"} == {1.234, 1234}


def test_another_column_settles_the_decimal_mark():
    assert read(csv(days(2), ["1.234;0,5", "2.345;1"], "ds;y;x", ";")).y == [1234, 2345]


def test_missing_is_never_zero():
    cells = ["", "NA", "NaN", "null", "None", "?", "-", "***", "#N/A", "unavailable"]
    found = read(column([1, *cells, 2]))
    assert found.y == [1, *[None] * len(cells), 2]
    assert {found.rules.cell(0, cell) for cell in cells} == {None}


def test_a_likely_missing_code_is_pointed_out_and_then_applied():
    data = column([2.5, -200, 3.5, 4, "-200.0", 5, 6])
    assert read(data).notes["likely_missing_code"].lines == [3, 6]
    found = read(data, na_values=["-200"])
    assert (found.y[:5], found.rules.cell(0, -200.0)) == ([2.5, None, 3.5, 4, None], None)


@pytest.mark.parametrize("bad", ["abc", "12abc", "inf", "1e308", "1,5", "0x1F"])
@pytest.mark.parametrize("row", [0, 250, 499])
def test_one_bad_cell_is_refused_by_its_line_and_column(bad, row):
    cells = [i / 4 for i in range(500)]
    cells[row] = bad
    assert refusal(column(cells)).startswith(f'Line {row + 2}, column "y": "{bad}"')


@pytest.mark.parametrize("raw", ["abc", float("nan"), float("inf"), 1e308, 10**400, [1]])
def test_a_streamed_cell_that_is_no_number_is_refused(raw):
    with pytest.raises(InvalidData, match='"y"'):
        Rules(Grid("h"), (Column("y"),)).cell(0, raw)


def test_text_becomes_categories_and_is_recoded_by_label():
    rules = read(csv(days(4), ["1,rain", "2, sun ", "3,", "4,rain"], "ds,y,sky")).rules
    assert rules.columns[1] == Column("sky", ("rain", "sun"))
    selected = rules.select(
        np.array([[1.0, 0], [2, 1], [3, np.nan]]), [Column("sky", ("sun",)), Column("y"), Column("z")]
    )
    np.testing.assert_array_equal(selected, [[np.nan, 1, np.nan], [0, 2, np.nan], [np.nan, 3, np.nan]])


def test_ids_are_text():
    rows = [f"{name},{day}" for name in ("007", "7", "NA") for day in days(2)]
    assert list(read(csv(rows, header="unique_id,ds,y")).rows["unique_id"].unique()) == ["007", "7", "NA"]


def test_ids_that_look_alike_stay_apart_with_a_warning():
    found = read("unique_id,ds,y\nnorth,1,1\nNorth,2,2\nsouth,1,3\n")
    assert found.notes["similar_ids"].unique_ids == ["North", "north"]


def test_the_order_of_rows_leaves_no_trace():
    rows = [f"{name},{day},{i},k{i % 3}\n" for name in "ab" for i, day in enumerate(days(30))]
    shuffled = np.random.default_rng(0).permutation(rows)
    first, *others = (read("store,date,y,kind\n" + "".join(own)) for own in (rows, rows[::-1], shuffled))
    assert all(other.rules == first.rules and other.rows.equals(first.rows) for other in others)


def test_a_repeated_row_is_kept_once_and_a_changed_one_is_refused():
    times = [*days(3), days(3)[1]]
    found = read(csv(times, [1, 2, 3, 2]), agg="sum")
    assert (found.y, found.report.duplicates, found.notes["duplicates"].lines) == ([1, 2, 3], 1, [5])
    detail = refusal(csv(times, [1, 2, 3, 5]))
    assert detail.startswith("Lines 3 and 5") and "agg" in detail
    assert read(csv(times, [1, 2, 3, 5]), agg="sum").y == [1, 7, 3]


@pytest.mark.parametrize(
    ("readings", "increments"),
    [
        ([10, 11, 0, 13, 14], [None, 1, None, None, 1]),
        ([10, 11, 0, 0, 0, 15, 16], [None, 1, None, None, None, None, 1]),
        ([10, 11, 10.5, 13, 14], [None, 1, None, None, 1]),
        ([10, 11, 0, 1, 3], [None, 1, None, 1, 2]),
        ([10, 11, "", "", 30, 31], [None, 1, None, None, None, 1]),
        ([3, 4, 0, 2, 3, 4, 5, 0, 0, 1], [None, 1, None, 2, 1, 1, 1, None, 0, 1]),
    ],
)
def test_a_counter_has_no_spike_at_a_dip_a_restart_or_a_gap(readings, increments):
    assert read(column(readings), cumulative=["y"]).y == increments


@given(st.lists(st.sampled_from([np.nan, 0, 1, 2, 5, 6, 9, 20]), min_size=1, max_size=30), st.integers(0, 30))
def test_increments_do_not_depend_on_how_readings_are_split(readings, cut):
    rules = Rules(Grid("h"), (Column("x"), Column("y")), counters=("y",))
    values, carry = np.array([readings, readings], float).T, np.zeros((1, rules.carry_size))
    parts = [rules.increments(part, np.array([0, len(part)]), carry) for part in (values[:cut], values[cut:])]
    np.testing.assert_array_equal(np.vstack(parts), rules.increments(values, np.array([0, len(values)])))
    assert not np.any(np.vstack(parts)[:, 1] < 0)


def test_rows_without_an_id_apply_to_every_series():
    data = "unique_id,ds,y,t\na,2024-01-01,1,\na,2024-01-02,2,9\nb,2024-01-02,3,\n,2024-01-02,,5\n,2024-01-03,,6\n"
    rows = read(data).rows.fillna(-1)
    assert rows[["unique_id", "y", "t"]].values.tolist() == [
        ["a", 1, -1],
        ["a", 2, 9],
        ["a", -1, 6],
        ["b", 3, 5],
        ["b", -1, 6],
    ]
    assert refusal(data + ",2024-01-04,7,\n").startswith("Line 7")
