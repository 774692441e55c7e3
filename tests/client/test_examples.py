"""The examples, and the code on the client's page."""

import re
import runpy

import pytest

from tests.client.support import ROOT, code_blocks


@pytest.fixture(autouse=True)
def environment(elman, monkeypatch):
    monkeypatch.setenv("ELMAN_URL", elman.url)
    monkeypatch.delenv("ELMAN_API_KEY", raising=False)
    monkeypatch.chdir(ROOT)


def run(script, capsys):
    runpy.run_path(f"examples/{script}", run_name="__main__")
    return capsys.readouterr().out


def test_drift_shows_retraining_helps_and_a_worse_challenger_stays_out(capsys):
    printed = run("retrain_on_drift.py", capsys)

    error = {when: float(value) for when, value in re.findall(r"Live error (.+): (.+)", printed)}
    assert error["after the change"] > 1.5 * error["before the change"]
    assert error["after retraining"] < 0.7 * min(error["after the change"], error["without retraining"])
    assert re.findall(r"Version \d is [a-z ]+", printed) == ["Version 2 is promoted", "Version 3 is not promoted"]
    assert "Champion: version 2" in printed


def test_the_streamed_day_is_forecast_within_a_degree_or_two(capsys):
    hours = [line.split() for line in run("stream.py", capsys).splitlines()[1:]]

    assert len(hours) == 24
    assert sum(abs(float(hour[1]) - float(hour[-1])) for hour in hours) / 24 < 1.5


def test_the_page_runs_and_starts_with_at_most_six_lines():
    blocks, names = code_blocks("client.md", "python"), {}

    for block in blocks:
        exec(block, names)

    assert len([line for line in blocks[1].splitlines() if line]) <= 6
    assert names["everything"].shape == (3 * 24, 7)
    assert names["live"].shape == (3 * 24, 5)
    assert names["event"].observations.y.tolist() == [21.7, 21.1, 21.1, 21.1]


@pytest.mark.parametrize("part", ["datasets", "jobs", "models", "sessions"])
def test_the_page_lists_every_method(elman, part):
    [listed] = re.findall(rf"^\| `{part}` \|(.*)", (ROOT / "docs/client.md").read_text(), re.MULTILINE)

    assert set(re.findall(r"\w+", listed)) == {name for name in dir(getattr(elman, part)) if name[0] != "_"}
