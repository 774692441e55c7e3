"""The tables of the reference pages, made from the code. `python -m tests.operations.reference` rewrites them."""

import pkgutil
import re

from service.app import create_app
from service.settings import Settings
from tests.operations.support import ROOT

MB = 2**20
# Each limit is its description, where the code keeps it, and the answer to a request that passes it.
LIMITS = {
    "Requests": [
        ("JSON body", "max_body_mb", "413"),
        ("WebSocket message", "max_body_mb", "Close code 1009"),
        ("Uploaded file", "max_upload_mb", "413"),
        ("Request line and headers", "service.runtime.transport:MAX_HEAD_BYTES", "400"),
        ("Seconds of silence once a body has begun", "service.web.bodies:STALL_SECONDS", "408"),
        ("Rows in one JSON request", "service.web.schemas:MAX_ROWS_PER_REQUEST", "422"),
        ("Values in a `history`, gaps included", "service.datasets.limits:MAX_HISTORY_CELLS", "422"),
        ("Items on one page of a list", "service.web.schemas:MAX_PAGE_ITEMS", "422"),
        ("Characters in the name of a dataset, model or alias", "service.web.schemas:MAX_NAME_CHARACTERS", "422"),
        ("Characters in a series' id", "service.datasets.limits:MAX_LABEL_CHARACTERS", "422"),
        ("Requests in progress, per API process", "max_requests", "429"),
        ("Those of them with a body over 1 MB", "max_large_requests", "429"),
        ("Open SSE streams and WebSockets, per API process", "max_streams", "429"),
        ("Seconds to wait for a connection or SQLite's write lock", "service.db.database:BUSY_SECONDS", "503"),
    ],
    "Datasets": [
        ("A compressed file, unpacked", "service.datasets.limits:MAX_UNPACKED_BYTES", "413"),
        ("The same past 64 MB, in times its packed size", "service.datasets.limits:MAX_PACKING_RATIO", "413"),
        ("A JSON file, or a workbook unpacked", "service.datasets.limits:MAX_DOCUMENT_BYTES", "413"),
        ("Memory to read a file", "service.datasets.limits:MAX_READER_BYTES", "422"),
        ("Memory to read a workbook", "service.datasets.limits:MAX_WORKBOOK_READER_BYTES", "422"),
        ("Rows in a file", "service.datasets.limits:MAX_ROWS", "422"),
        ("Columns in a file", "service.datasets.limits:MAX_FILE_COLUMNS", "422"),
        ("Rows with more or fewer fields than the others", "service.datasets.limits:MAX_RAGGED_ROWS", "422"),
        ("Series", "service.datasets.limits:MAX_SERIES", "422"),
        ("Value columns", "service.datasets.limits:MAX_COLUMNS", "422"),
        ("Steps, over all series", "service.datasets.limits:MAX_STEPS", "422"),
        ("Cells in a file, and values in a dataset", "service.datasets.limits:MAX_CELLS", "422"),
        ("Size of a number", "service.datasets.limits:MAX_MAGNITUDE", "422"),
        ("Labels in one text column", "service.datasets.limits:MAX_CATEGORIES", "422"),
        ("Cells read back as JSON (CSV has no limit)", "service.datasets.limits:MAX_JSON_CELLS", "422"),
    ],
    "Jobs and models": [
        ("Queued jobs", "max_queued_jobs", "429"),
        ("Memory of one job", "worker_memory_mb", "The job fails"),
        ("Hidden layers", "elman_engine.settings:MAX_LAYERS", "422"),
        ("Units in a layer", "elman_engine.settings:MAX_UNITS", "422"),
        ("Horizon", "elman_engine.forecast.settings:MAX_HORIZON", "422"),
        ("Steps in a season", "elman_engine.forecast.settings:MAX_SEASON", "422"),
        ("Members of a forecaster", "elman_engine.forecast.settings:MAX_MEMBERS", "422"),
        ("Trials in a search", "service.jobs.schemas:MAX_TRIALS", "422"),
        ("Levels, or quantiles, in one request", "service.models.bands:MAX_BANDS", "422"),
        ("Cells in a table of forecasts", "service.models.bands:MAX_CELLS", "413"),
        ("Windows of a backtest, over all series", "service.models.rolling:MAX_WINDOWS", "413"),
        ("Numbers in `hidden_states`", "service.models.inspection:MAX_HIDDEN_VALUES", "413"),
        ("An imported weight file", "service.models.transfer:MAX_FILE_BYTES", "413"),
    ],
    "Sessions": [
        ("Series named in one request to open sessions", "service.sessions.schemas:MAX_SESSIONS_PER_REQUEST", "422"),
        ("Readings waiting for a commit, per API process", "service.sessions.committer:MAX_WAITING_ROWS", "429"),
        ("Steps that one request may skip in a session", "service.sessions.tasks:MAX_SKIPPED_PER_SESSION", "422"),
        ("Steps that one request may skip in all", "service.sessions.tasks:MAX_SKIPPED_PER_REQUEST", "429"),
        ("Days that a reading may lie ahead", "service.sessions.placing:MAX_AHEAD_DAYS", "422"),
        ("The same in steps, for data without times", "service.sessions.placing:MAX_AHEAD_WITHOUT_TIMES", "422"),
        ("Steps of history in one reply", "service.sessions.schemas:MAX_HISTORY_ROWS", "422"),
    ],
}


def table(heads, rows):
    return "".join(f"| {' | '.join(row)} |\n".replace("|  |", "| |") for row in [heads, ["---"] * len(heads), *rows])


def variable(setting):
    return f"`ELMAN_{setting.upper()}`"


def settings():
    def default(field):
        return "" if field.default_factory or field.default in (None, "") else f"`{str(field.default).lower()}`"

    rows = [(variable(name), default(field), field.description) for name, field in Settings.model_fields.items()]
    return table(["Variable", "Default", "Meaning"], rows)


def limits():
    def row(what, where, answer):
        if field := Settings.model_fields.get(where):
            unit = " MB" if where.endswith("_mb") else ""
            return what, f"{field.default:,}{unit}" if field.default else "The machine's", answer, variable(where)
        value = pkgutil.resolve_name(where)
        return what, f"{value // MB:,} MB" if where.endswith("_BYTES") else f"{value:,}", answer, ""

    return "\n".join(
        table([area, "Limit", "Answer", "Setting"], [row(*limit) for limit in rows]) for area, rows in LIMITS.items()
    )


def operations():
    document = create_app(Settings(database_url="sqlite:///never-opened.db")).openapi()
    return [(method.upper(), path, call) for path, calls in document["paths"].items() for method, call in calls.items()]


def routes():
    def row(method, path, call):
        [scope] = call["security"][0]["key"] if "security" in call else ["none"]
        return f"`{method} {path}`", scope, re.split(r"(?<=\.)\s", " ".join(call["description"].split()))[0]

    order = ["datasets", "jobs", "models", "sessions", "service"]
    calls = sorted(operations(), key=lambda each: (order.index(each[2]["tags"][0]), each[1]))
    return table(["Call", "Scope", "Does"], [row(*each) for each in calls])


PAGES = {"api.md": routes, "limits.md": limits, "settings.md": settings}


def rewritten(page):
    before, start, rest = (ROOT / "docs" / page).read_text().partition("<!-- generated -->\n")
    return before + start + PAGES[page]() + rest[rest.index("<!-- end -->") :]


if __name__ == "__main__":
    for name in PAGES:
        (ROOT / "docs" / name).write_text(rewritten(name))
