import importlib
import re

import pytest

from service.settings import Settings
from tests.operations.support import ROOT

PAGE = (ROOT / "docs" / "settings.md").read_text()
LIMITS = {
    "Rows in one JSON request": "service.web.schemas.MAX_ROWS_PER_REQUEST",
    "Series": "service.datasets.limits.MAX_SERIES",
    "Value columns": "service.datasets.limits.MAX_COLUMNS",
    "Steps, over all series": "service.datasets.limits.MAX_STEPS",
    "Values, over all series and columns": "service.datasets.limits.MAX_CELLS",
    "Labels in one text column": "service.datasets.limits.MAX_CATEGORIES",
    "Hidden layers": "elman_engine.settings.MAX_LAYERS",
    "Units in a layer": "elman_engine.settings.MAX_UNITS",
    "Horizon": "elman_engine.forecast.settings.MAX_HORIZON",
    "Trials in a search": "service.jobs.schemas.MAX_TRIALS",
    "Levels, or quantiles, in one request": "service.models.bands.MAX_BANDS",
    "Sessions opened by one request": "service.sessions.schemas.MAX_SESSIONS_PER_REQUEST",
    "Readings waiting for a commit": "service.sessions.committer.MAX_WAITING_ROWS",
    "Steps that one request may skip in a session": "service.sessions.tasks.MAX_SKIPPED_PER_SESSION",
    "Days that a reading may lie ahead": "service.sessions.intake.MAX_AHEAD_DAYS",
    "Steps of history in one reply": "service.sessions.schemas.MAX_HISTORY_ROWS",
}


def test_every_setting_is_documented_with_its_default():
    expected = []
    for name, field in Settings.model_fields.items():
        default = "" if field.default_factory or field.default in (None, "") else f"`{str(field.default).lower()}` "
        expected.append(f"| `ELMAN_{name.upper()}` | {default}| {field.description} |")
    assert re.findall(r"^\| `ELMAN_\w+` \|.*", PAGE, re.MULTILINE) == expected


@pytest.mark.parametrize("limit", LIMITS)
def test_a_stated_limit_is_the_real_one(limit):
    module, _, name = LIMITS[limit].rpartition(".")
    assert f"| {limit} | {getattr(importlib.import_module(module), name):,} |" in PAGE
