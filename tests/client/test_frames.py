"""What goes in as a DataFrame comes out the same."""

import io
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from elman_client import BadArgument, Conflict, InvalidData
from tests.client.support import NEXT_HOURS, TINY
from tests.support.calls import meters, unique

pytestmark = pytest.mark.filterwarnings("ignore::elman_client.ElmanWarning")


def round_trip(elman, data, **options):
    return elman.datasets.rows(elman.datasets.upload(unique("frame"), data, **options).name)


@settings(max_examples=15)
@given(
    ids=st.lists(st.sampled_from(["007", "7", "1e3", "a/b", "x y", "=1+1", "é", "#?&"]), min_size=2, unique=True),
    values=st.lists(st.none() | st.floats(-1e20, 1e20), min_size=6, max_size=6),
    freq=st.sampled_from(["15min", "h", "D", "MS"]),
    zone=st.sampled_from([None, "UTC", "Europe/Berlin"]),
)
def test_ids_times_and_values_survive_an_upload(elman, ids, values, freq, zone):
    ds = pd.date_range("2026-03-29", periods=8, freq=freq, tz=zone)  # the clocks of Berlin go forward
    y = np.array([1, *values, 2], dtype=float)
    table = pd.concat([pd.DataFrame({"unique_id": one, "ds": ds, "y": y}) for one in sorted(ids)], ignore_index=True)

    pd.testing.assert_frame_equal(round_trip(elman, table), table, check_exact=True)


@pytest.mark.parametrize(
    "reshape",
    [
        lambda table: table.set_index("ds"),
        lambda table: table.set_index("ds").y,
        lambda table: table.set_index("ds").y.rename_axis(None).rename(None),
        lambda table: table.set_index("ds").to_period("h"),
        lambda table: table.set_index(["unique_id", "ds"]),
        lambda table: table.set_index("ds", drop=False),
        lambda table: table.sample(frac=1, random_state=0),
        lambda table: table.astype({"y": "Float64", "unique_id": "category"}),
        lambda table: table.astype({"y": "float32"}),
        lambda table: table.astype({"y": "float32[pyarrow]"}),
        lambda table: table.assign(y=[y if i % 2 else str(y) for i, y in enumerate(table.y)]),
        lambda table: table.assign(y=[Decimal(str(y)) for y in table.y]),
    ],
)
def test_any_shape_of_frame_reads_alike_as_an_upload_and_as_readings(elman, model, reshape):
    table = meters(1, 30)
    session = elman.sessions.open(unique("shape"), model=model).session

    elman.sessions.observe(session, reshape(table))

    for found in round_trip(elman, reshape(table)), elman.sessions.history(session):
        pd.testing.assert_frame_equal(found[["ds", "y"]], table[["ds", "y"]], check_exact=True)


def test_a_file_may_be_a_path_bytes_or_an_open_file(elman, tmp_path):
    path, table = tmp_path / "load.csv", meters(2, 10)
    table.to_csv(path, index=False)
    behind_a_preamble = io.BytesIO(b"skipped" + path.read_bytes())
    behind_a_preamble.seek(7)

    for source in path, str(path), path.read_bytes(), behind_a_preamble:
        assert round_trip(elman, source).y.tolist() == table.y.tolist()
    with path.open() as text, pytest.raises(BadArgument, match="'rb'"):
        round_trip(elman, text)


def test_every_spelling_of_missing_is_null_and_infinity_is_not(elman, session):
    spellings = [None, np.nan, pd.NA, np.float32("nan"), np.int64(3), np.float64(4.5)]
    times = [NEXT_HOURS[0], NEXT_HOURS[1].to_pydatetime(), NEXT_HOURS[2].to_datetime64(), *map(str, NEXT_HOURS[3:6])]

    elman.sessions.observe(session, [{"ds": ds, "y": y} for ds, y in zip(times, spellings, strict=True)])

    logged = elman.sessions.history(session, start=NEXT_HOURS[0])
    assert logged.ds.tolist() == NEXT_HOURS[:6].tolist()
    np.testing.assert_array_equal(logged.y, [np.nan] * 4 + [3, 4.5])
    for rows in {"ds": NEXT_HOURS[6], "y": np.inf}, pd.DataFrame({"ds": NEXT_HOURS[6:7], "y": -np.inf}):
        with pytest.raises(InvalidData, match="inf"):
            elman.sessions.observe(session, rows)


def test_a_row_of_a_frame_is_one_reading(elman, session):
    row = pd.DataFrame({"unique_id": "m0", "ds": NEXT_HOURS[:1], "y": 4.2}).iloc[0]

    assert elman.sessions.observe(session, row).cutoff == NEXT_HOURS[0]
    with pytest.raises(Conflict, match=r"4\.2"):
        elman.sessions.observe(session, dict(row) | {"y": 5})
    assert elman.sessions.observe(session, dict(row) | {"y": 5}, on_conflict="replace").replaced == 1


def test_ids_that_pandas_made_floats_are_the_ids_of_the_upload(elman):
    table = pd.DataFrame({"unique_id": 7.0, "ds": range(100), "y": np.arange(100) % 5 / 2})
    name = elman.datasets.upload(unique("numbered"), table[:98]).name
    elman.train(name, **TINY)
    elman.sessions.open_many(name, 7.0, prefix=name)

    for rows in table[98:99], table.iloc[99]:
        assert elman.sessions.observe_many(rows, prefix=name).accepted == 1
    assert elman.sessions.get(f"{name}7").cutoff == 99
    assert set(elman.models.forecast(name, history=table).unique_id) == {"7"}


def test_forecasts_keep_their_zone_across_a_change_of_the_clocks(elman):
    ds = pd.date_range(end="2026-10-25 00:00", periods=300, freq="h", tz="Europe/Berlin")
    table = meters(2, 300).assign(ds=ds.append(ds), unique_id=np.repeat([7, 8], 300))
    name = elman.datasets.upload(unique("zoned"), table).name
    elman.train(name, **TINY)
    ahead = pd.Series(pd.date_range(ds[-1], periods=6, freq="h")[1:], name="ds")

    stateless = elman.models.forecast(name, history=table, unique_ids=[7])
    elman.sessions.open_many(name, prefix=name)
    bulk = elman.sessions.observe_many(pd.DataFrame({"unique_id": 7, "ds": ahead[:1], "y": 9}), prefix=name, level=90)

    assert stateless.unique_id.tolist() == ["7"] * 4
    pd.testing.assert_series_equal(stateless.ds, ahead[:4])
    for forecast in bulk.forecasts, elman.sessions.forecast(f"{name}7").forecast:
        pd.testing.assert_series_equal(forecast.ds, ahead[1:].reset_index(drop=True))


def test_two_columns_of_one_name_are_refused(elman):
    with pytest.raises(BadArgument, match="two columns named 'y'"):
        round_trip(elman, meters(1, 5)[["ds", "y", "y"]])
