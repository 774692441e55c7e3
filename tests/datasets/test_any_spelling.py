"""Write one table in many ways and read it back, and feed the reader damaged files."""

import csv
import gzip
import io
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from service.datasets.reading import delimited, table
from service.errors import ServiceError
from tests.support.tables import iso, read

DATES = ["%Y-%m-%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%Y/%m/%d", "%d %b %Y", "%b %d, %Y", "%d-%b-%y", "%m/%d/%y"]
CLOCKS = [" %H:%M", " %H:%M:%S", " %I:%M %p"]
NUMBERS = [("", "."), ("", ","), (",", "."), (".", ","), ("\u00a0", ","), ("'", ".")]
TITLES = [[], [["Messwerte"], []], [["Exported", "2026-01-05"], ["Site", "North"]], [["# a note, with a comma"]]]


@st.composite
def written_tables(draw):
    freq = draw(st.sampled_from(["15min", "h", "D", "B", "W", "MS", "QE"]))
    times = pd.date_range("2021-03-13", periods=draw(st.integers(15, 40)), freq=freq)
    ids = draw(st.sampled_from([["series"], ["Nord", "Süd"], ["007", "7"]]))
    values = np.random.default_rng(draw(st.integers(0, 99))).normal(
        0, 10 ** draw(st.integers(0, 6)), len(ids) * len(times)
    )
    values = np.where(np.arange(len(values)) % 11 == draw(st.integers(0, 20)), np.nan, values.round(2))
    spelling = draw(st.sampled_from(DATES)) + (draw(st.sampled_from(CLOCKS)) if freq in ("15min", "h") else "")
    thousands, point = draw(st.sampled_from(NUMBERS))
    missing, unit = draw(st.sampled_from(["", "NA", "-", "null"])), draw(st.sampled_from(["", "", " %", " kWh"]))
    cells = [missing if np.isnan(y) else f"{y:,.2f}".translate({44: thousands, 46: point}) + unit for y in values]
    keys = [(time, name) for name in ids for time in times.strftime(spelling)]
    rows = [[time, cell, name] for (time, name), cell in zip(keys, cells, strict=True)][
        :: draw(st.sampled_from([1, -1]))
    ]
    order = draw(st.permutations(range(2 if len(ids) == 1 else 3)))
    header = [draw(st.sampled_from(["ds", "Zeitstempel", " DATE ", "when"])), "Größe", "Zähler"]
    text = io.StringIO()
    writer = csv.writer(
        text,
        delimiter=draw(st.sampled_from(",;\t|")),
        lineterminator=draw(st.sampled_from(["\n", "\r\n", "\r"])),
        quoting=draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])),
    )
    writer.writerows(draw(st.sampled_from(TITLES)))
    writer.writerows([row[i] for i in order] for row in (header, *rows))
    writer.writerows(draw(st.sampled_from([[], [[]], [[], ["Source: the meter"]]])))
    data = text.getvalue().encode(draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"])))
    return data, pd.DataFrame({"unique_id": np.repeat(ids, len(times)), "ds": iso(times) * len(ids), "Größe": values})


@settings(max_examples=200)
@given(written_tables())
def test_a_table_is_the_same_however_it_is_written(case):
    data, expected = case
    pd.testing.assert_frame_equal(read(data).rows, expected)


ROWS = [{"unique_id": "ab"[i % 2], "ds": f"2025-10-26T0{i // 2}:00", "y": i / 2, "x": [i, 1]} for i in range(10)]
SEEDS = [
    pd.DataFrame(ROWS).drop(columns="x").to_csv().encode(),
    json.dumps(ROWS).encode(),
    "\n".join(map(json.dumps, ROWS)).encode(),
    pd.DataFrame(ROWS).to_parquet(compression=None),
    gzip.compress(b"y\n1\n2\n3\n", mtime=0),
    b"Title\nYear;Jan;Feb;Mar\n2020;1,5;2;3\n2021;4;5;6\n",
    b"Date,Hour,k,y\n13/01/2024,1,a,$5\n13/01/2024,2,b,$6\n14/01/2024,1,a,$7\n",
    b"day,00:00,08:00,16:00\n2025-03-29,1,2,3\n2025-03-30,4,5,6\n",
    b"t y\n1700000000 1\n1700000061 2\n1700000119 3\n1700000180 4\n",
]
SCRAPS = [
    *(bytes([byte]) for byte in b'\0\n\r\t ",;:-./09eZ[]{}\xff'),
    b"",
    b"9" * 20,
    b"null",
    b"1e999",
    b"\\ud800",
    "²٣".encode(),
]
OPTIONS = {
    "freq": ["h", "MS", "B", "W", "1us", "0h", "SMS"],
    "agg": ["sum", "median"],
    "timezone": ["Europe/Berlin", "+05:30", "../x"],
    "layout": ["long", "wide", "transposed"],
    "time_col": [["y"], ["none"], ["ds", "y"], ["Date", "Hour"]],
    "id_col": [["y"], ["none"]],
    "time_format": ["%Y", "epoch_ns", "excel", "steps", "%"],
    "cumulative": [["true"]],
    "header_row": [0, 2],
    "separator": ["space", "1"],
    "encoding": ["utf-16", "hex", "idna"],
}


@st.composite
def damaged_files(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    data = SEEDS[rng.integers(len(SEEDS))]
    for _ in range(rng.integers(4)):
        at = rng.integers(len(data) + 1)
        data = data[:at] + SCRAPS[rng.integers(len(SCRAPS))] + data[at + rng.choice([0, 1, 1, 5, 20]) :]
    return data, {name: own[rng.integers(len(own))] for name, own in OPTIONS.items() if rng.random() < 0.08}


@settings(max_examples=600)
@given(damaged_files())
def test_a_damaged_file_is_read_or_refused_in_words(case):
    data, options = case
    try:
        found = read(data, **options)
    except ServiceError as error:
        assert error.detail.encode().endswith(b".")
    else:
        assert len(found.rows) and not np.isinf(found.rows.select_dtypes("number").to_numpy(float)).any()
        assert "\\u0000" not in found.report.model_dump_json()


@settings(max_examples=60)
@given(st.one_of(written_tables(), damaged_files()))
def test_columns_held_as_codes_read_as_plain_ones_do(case):
    def outcome():
        try:
            return read(case[0]).rows.to_csv()
        except ServiceError as error:
            return error.detail

    plain = outcome()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "_CODED_BYTES", 0)
        patch.setattr(delimited, "_repeats", lambda column: True)
        patch.setattr(table, "_DECODED_ROWS", 0)
        assert outcome() == plain
