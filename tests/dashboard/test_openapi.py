"""The OpenAPI document is complete. tests/browser/test_api_page.py holds a bench against it."""

import re

import pytest
from api_document import FORM, Document, schemas_in

from neurojam.dashboard.jobs.queue import KINDS

SAYS_A_DEFAULT = re.compile("By default|Null for|, if (not|the file|its name)")
SAYS_A_TYPE = {"type", "$ref", "anyOf", "oneOf", "const", "enum"}


@pytest.fixture
def document(client):
    return Document(client.get("/openapi.json").json())


def inputs(document):
    """The place, the description, the schema and the need of each parameter and body field."""
    for (method, path), call in document.calls.items():
        for each in call.get("parameters", ()):
            place = f"{method} {path} {each['name']}"
            yield place, each.get("description", ""), each["schema"], each["required"]
    for method, path, _, body in document.bodies():
        for name, field in body["properties"].items():
            meaning = field.get("description", "").partition("\n\n")[0]
            yield f"{method} {path} {name}", meaning, field, name in body.get("required", ())


def is_untyped(schema):
    if schema.get("type") == "object":
        values = schema.get("additionalProperties")
        return not (schema.get("properties") or isinstance(values, dict))
    if schema.get("type") == "array":
        return not schema.keys() & {"items", "prefixItems"}
    return not schema.keys() & SAYS_A_TYPE


def test_every_call_has_a_summary_and_its_errors(document):
    assert len(document.calls) > 40
    for (method, path), call in document.calls.items():
        assert call["description"].replace("`", "").startswith(f"{call['summary']}.")
        assert len(call["summary"]) < 100
        answers = {status: document.resolve(each) for status, each in call["responses"].items()}
        needed = {"401", "403"}
        if "{" in path:
            needed |= {"404", "422"}
        if "requestBody" in call:
            needed |= {"413", "422"}
        assert needed <= answers.keys(), (method, path)
        for status, answer in answers.items():
            if status >= "400":
                assert answer["description"].endswith("."), (method, path, status)
                schema = document.resolve(answer["content"]["application/json"]["schema"])
                assert schema["properties"]["detail"]["type"] == "string"


def test_every_input_says_what_it_is_and_what_happens_without_it(document):
    found = list(inputs(document))
    assert len(found) > 100
    assert [place for place, meaning, _, _ in found if not meaning] == []
    assert [
        place
        for place, meaning, schema, required in found
        if not (required or "default" in schema or SAYS_A_DEFAULT.search(meaning))
    ] == []


def test_every_number_has_its_limits(document):
    assert [
        place
        for place, _, schema, _ in inputs(document)
        for each in schema.get("anyOf", [schema])
        if each.get("type") in ("number", "integer")
        and not each.keys() & {"minimum", "exclusiveMinimum"}
    ] == []
    patch = document.content["components"]["schemas"]["PatchForm"]["properties"]
    assert patch["steps"]["description"].endswith("integer from 1 up to 20000. Default: `500`.")
    jammer = document.calls["PUT", "/api/jammer"]["requestBody"]
    assert "| `gain` | number from 0 up to 1 | `1.0` |" in jammer["description"]


def test_every_body_has_a_valid_example_unless_it_needs_a_file(document):
    for _, path, media_type, body in document.bodies():
        needed = [body["properties"][name] for name in body.get("required", ())]
        if media_type == FORM and needed:
            assert [field.get("format") for field in needed] == ["binary"], path
        else:
            assert body.get("examples"), path
            assert [document.errors(body, each) for each in body["examples"]] == [[]]


def test_no_answer_is_untyped(document):
    schemas = dict(document.content["components"]["schemas"])
    for (method, path), call in document.calls.items():
        for status, answer in call["responses"].items():
            content = document.resolve(answer).get("content", {})
            assert content or status == "204", (method, path, status)
            for media_type, each in content.items():
                schemas[f"{method} {path} {status} {media_type}"] = each.get("schema", {})
    assert [name for name, each in schemas.items() if any(map(is_untyped, schemas_in(each)))] == []


def test_each_kind_of_job_has_a_result_of_its_own(document):
    answer = document.calls["GET", "/api/jobs/{id}"]["responses"]["200"]
    kinds = answer["content"]["application/json"]["schema"]["discriminator"]["mapping"]
    assert kinds.keys() == KINDS.keys()
    jobs = [document.resolve({"$ref": each}) for each in kinds.values()]
    assert len({job["properties"]["result"]["anyOf"][0]["$ref"] for job in jobs}) == len(KINDS)
