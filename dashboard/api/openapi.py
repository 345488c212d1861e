"""The OpenAPI document: what FastAPI makes of the routes, with what holds for all of them."""

import json
import re
from typing import Any

from fastapi import FastAPI

from ..guard import MAX_AT_ONCE, MAX_JSON_BYTES, STALL_S
from .schema_text import Schema, default, fields, kind

INTRODUCTION = """\
Execute makes a call on this bench. One that starts a job answers with the job's id, for
`GET /api/jobs/{id}`. The WebSocket `/api/live` is described in the manual.
"""
FORM = "multipart/form-data"
# The errors that no route raises itself: those of the guard, and of reading a request.
SHARED_ERRORS = {
    "400": "The body cannot be read.",
    "401": "It comes from another host, without the bench's token.",
    "403": "It comes from another web page, or names a host that is not the dashboard.",
    "408": f"The upload has stalled for {STALL_S:g} s.",
    "413": f"The JSON is over {MAX_JSON_BYTES >> 10} KiB.",
    "422": "The request is malformed.",
    "429": f"{MAX_AT_ONCE['uploads']} uploads are under way.",
    "500": "A fault in neurojam.",
}
_ERROR = {"application/json": {"schema": {"$ref": "#/components/schemas/ErrorResponse"}}}
_TOKEN = {"type": "http", "scheme": "bearer", "description": "For other hosts: `neurojam token`."}


class DocumentedApp(FastAPI):
    def openapi(self) -> dict[str, Any]:
        if not self.openapi_schema:
            self.openapi_schema = _complete(super().openapi())
        return self.openapi_schema


def _complete(generated: Schema) -> Schema:
    # FastAPI names a form after its function and path: Body_upload_api_templates_post.
    text = re.sub(
        r"Body_[a-z]+_api_([a-z]+)\w*", lambda at: f"{at[1].title()}Form", json.dumps(generated)
    )
    document = json.loads(text)
    document["info"]["description"] = INTRODUCTION
    document["security"] = [{}, {"token": []}]
    components = document["components"]
    components["securitySchemes"] = {"token": _TOKEN}
    components["responses"] = {
        status: {"description": meaning, "content": _ERROR}
        for status, meaning in SHARED_ERRORS.items()
    }
    for unused in ("HTTPValidationError", "ValidationError"):  # Our errors are sentences.
        components["schemas"].pop(unused, None)
    for path, calls in document["paths"].items():
        for call in calls.values():
            call["summary"] = re.split(r"\.(?:\s|$)", call["description"])[0].replace("`", "")
            _add_errors(call)
            for parameter in call.get("parameters", ()):
                _describe_parameter(parameter, path)
            if "requestBody" in call:
                _describe_body(call["requestBody"], components["schemas"])
    return document


def _add_errors(call: Schema) -> None:
    answers, body = call["responses"], call.get("requestBody")
    if "HTTPValidationError" in json.dumps(answers.get("422")):
        del answers["422"]
    statuses = ["401", "403", "500"]
    if body or "parameters" in call:
        statuses += ["422"]
    if body:
        statuses += ["400", "408", "429"] if FORM in body["content"] else ["400", "413"]
    for status, answer in answers.items():
        if status >= "400":  # FastAPI would give it the media type of the route's own answer.
            answer["content"] = _ERROR
    shared = {status: {"$ref": f"#/components/responses/{status}"} for status in statuses}
    call["responses"] = dict(sorted((shared | answers).items()))


def _describe_parameter(parameter: Schema, path: str) -> None:
    if parameter["name"] == "id":
        parameter.setdefault("description", f"An id from GET {path.partition('/{id}')[0]}.")
    _drop_null(parameter["schema"])


def _describe_body(body: Schema, schemas: Schema) -> None:
    """Swagger UI shows no field's limits unless a description has them."""
    ((media_type, content),) = body["content"].items()
    _drop_null(content["schema"])
    schema = schemas[content["schema"]["$ref"].rpartition("/")[2]]
    if media_type != FORM:
        nulls = dict.fromkeys(schema.get("required", ()))  # FastAPI drops them from examples.
        schema["examples"] = [nulls | each for each in schema.get("examples", ())]
        body["description"] = fields(schema)
        return
    for example in schema.get("examples", ()):
        given = ", ".join(f"`{name}={value}`" for name, value in example.items())
        body["description"] = f"For example {given}, and nothing else."
    for name, field in schema["properties"].items():
        _drop_null(field)
        facts = []
        if kind(field) not in ("file", field.get("type")):
            facts.append(f"Type: {kind(field)}.")
        if default(field):
            facts.append(f"Default: {default(field)}.")
        if facts:
            field["description"] = f"{field.get('description', '')}\n\n{' '.join(facts)}"
        if "default" not in field and name not in schema.get("required", ()):
            field["examples"] = [""]  # An empty field is left out. Swagger UI would make one up.


def _drop_null(schema: Schema) -> None:
    """An address or a form cannot hold null: what is optional is left out."""
    if choices := [each for each in schema.pop("anyOf", ()) if each != {"type": "null"}]:
        schema |= choices[0] if len(choices) == 1 else {"anyOf": choices}
