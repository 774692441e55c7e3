import re

import pytest

from service.db import failures
from service.db.tables import metadata
from tests.operations import reference
from tests.operations.support import ROOT


def first_cells(page):
    cells = re.findall(r"^\| (?:\d{3} \| )?(`.*?`) \|", (ROOT / "docs" / page).read_text(), re.MULTILINE)
    return set(re.findall(r"`([a-z_]+)`", " ".join(cells)))


@pytest.mark.parametrize("page", reference.PAGES)
def test_a_generated_table_is_up_to_date(page):
    assert (ROOT / "docs" / page).read_text() == reference.rewritten(page), "python -m tests.operations.reference"


def test_every_error_code_is_documented():
    source = "\n".join(path.read_text() for path in (ROOT / "service").rglob("*.py"))
    raised = set(re.findall(r'\bcode ?= ?"(\w+)"', source)) | set(failures._ADVICE)
    from_http = {"method_not_allowed", "request_timeout", "internal_error"}
    # These kinds of error are always raised with a code of their own.
    assert first_cells("api.md") == (raised | from_http) - {"error", "forbidden", "gone"}


def test_every_table_is_documented():
    assert first_cells("formats.md") == set(metadata.tables)


def test_operation_ids_are_distinct():
    ids = [call["operationId"] for _, _, call in reference.operations()]
    assert len(set(ids)) == len(ids)
