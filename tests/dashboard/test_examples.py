"""`/docs` shows an example for all that a caller must send, and for every reply."""

import jsonschema_rs
import pytest

from tests.support.calls import ok


@pytest.fixture(scope="module")
def document(servers):
    return ok(servers("sqlite").api.get("/openapi.json"))


def resolved(document, schema):
    return document["components"]["schemas"][schema["$ref"].split("/")[-1]] if "$ref" in schema else schema


def examples(document, holder):
    """The examples of a parameter or a body, each with its schema. A page has those of its items."""
    schema = resolved(document, holder.get("schema", {}))
    own = [example["value"] for example in holder.get("examples", {}).values()] + schema.get("examples", [])
    own += [holder["example"]] if "example" in holder else []
    if own:
        return [(example, schema) for example in own]
    parts = schema.get("oneOf") or schema.get("anyOf") or []
    if items := schema.get("properties", {}).get("items", schema).get("items"):
        parts = [items]
    return [found for part in parts for found in examples(document, {"schema": part})]


def places(document):
    """Each required parameter, and each body but a file's."""
    for template, operations in document["paths"].items():
        for method, operation in operations.items():
            route = f"{method.upper()} {template}"
            for parameter in operation.get("parameters", []):
                if parameter.get("required"):
                    yield f"{route} {parameter['name']}", parameter
            bodies = {status: reply for status, reply in operation["responses"].items() if status.startswith("2")}
            for which, body in ({"request": operation.get("requestBody", {})} | bodies).items():
                for media_type, holder in body.get("content", {}).items():
                    if media_type.startswith(("application/json", "text/")):
                        yield f"{route} {which} {media_type}", holder


def test_every_route_has_examples(document):
    assert len(document["paths"]) > 30
    assert [place for place, holder in places(document) if not examples(document, holder)] == []


def test_every_example_fits_its_schema(document):
    faults = {
        f"{place}: {error.message[:100]}"
        for place, holder in places(document)
        for example, schema in examples(document, holder)
        for error in jsonschema_rs.validator_for(schema | {"components": document["components"]}).iter_errors(example)
    }
    assert sorted(faults) == []
