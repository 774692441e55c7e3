"""Schemathesis calls every operation, and holds each reply against the OpenAPI document."""

import os

import pytest
import schemathesis
from hypothesis import Phase, given, settings
from schemathesis import GenerationMode

from tests.operations.support import TINY
from tests.support.calls import meters, ok, train, upload
from tests.support.databases import empty_database
from tests.support.processes import Server

# PostgreSQL refuses more values than SQLite does.
KIND = os.environ.get("ELMAN_TEST_API_DATABASE", "postgresql")
EXAMPLES = int(os.environ.get("ELMAN_TEST_API_EXAMPLES", "4"))
CHECKS = ["not_a_server_error", "status_code_conformance", "content_type_conformance", "response_schema_conformance"]
EXISTING = {"name": "load", "reference": "load", "session": "m0", "alias": "champion", "number": 1, "id": 1}


@pytest.fixture
def stocked(tmp_path):
    """A server of its own, since the calls delete things, with one of everything in it."""
    with empty_database(KIND, tmp_path) as url, Server(url) as server:
        train(server.api, upload(server.api, meters(), name="load"), model="load", **TINY)
        ok(server.api.post("/v1/sessions", json={"model": "load"}))
        yield server


def exercise(operation, mode):
    checks = schemathesis.checks.CHECKS.get_by_names(CHECKS)

    @settings(max_examples=EXAMPLES, phases=[Phase.generate])
    @given(operation.as_strategy(generation_mode=mode))
    def call(case):
        case.call_and_validate(checks=checks)
        # Made-up names end at a 404, so the same request also goes to something that exists.
        if case.path_parameters and not operation.path.endswith("/events"):
            case.path_parameters = {name: EXISTING.get(name, "m2") for name in case.path_parameters}
            case.call_and_validate(checks=checks)

    call()


def test_no_reply_is_a_server_error_or_departs_from_the_document(stocked):
    schema = schemathesis.openapi.from_url(f"{stocked.url}/openapi.json")
    operations = [result.ok() for result in schema.get_all_operations()]
    assert len(operations) > 40
    failures = []
    for operation in sorted(operations, key=lambda operation: operation.method.upper() == "DELETE"):
        modes = (
            list(GenerationMode) if list(operation.iter_parameters()) or operation.body else [GenerationMode.POSITIVE]
        )
        for mode in modes:
            try:
                exercise(operation, mode)
            except (Exception, BaseExceptionGroup) as error:
                failures.append(f"{operation.label} ({mode.value}): {error}")
    failures += [line[-600:] for line in stocked.output().splitlines() if '"traceback"' in line]
    assert not failures, "\n\n".join(failures)
