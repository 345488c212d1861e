"""Walking the dashboard's OpenAPI document, and holding real answers against it."""

import json
import re

import jsonschema_rs

FORM = "multipart/form-data"


def schemas_in(schema):
    """A schema and all that it holds. References are not followed."""
    yield schema
    parts = [schema.get("items"), schema.get("additionalProperties")]
    for key in ("properties", "patternProperties"):
        parts += schema.get(key, {}).values()
    for key in ("anyOf", "oneOf", "prefixItems"):
        parts += schema.get(key, ())
    for part in parts:
        if isinstance(part, dict):
            yield from schemas_in(part)


class Document:
    def __init__(self, content):
        self.content = content
        self.calls = {
            (method.upper(), path): call
            for path, calls in content["paths"].items()
            for method, call in calls.items()
        }
        self.checked = set()  # the calls of which a success has been checked
        # In this copy, a key that the document does not name is an error.
        self._closed = json.loads(json.dumps(content["components"]))
        for schema in self._closed["schemas"].values():
            if "properties" in schema:
                schema.setdefault("additionalProperties", False)

    def resolve(self, part):
        if "$ref" not in part:
            return part
        *_, group, name = part["$ref"].split("/")
        return self.content["components"][group][name]

    def bodies(self):
        """The method, path, media type and schema of each call that takes a body."""
        for (method, path), call in self.calls.items():
            for media_type, content in call.get("requestBody", {}).get("content", {}).items():
                yield method, path, media_type, self.resolve(content["schema"])

    def errors(self, schema, value):
        validator = jsonschema_rs.Draft202012Validator(schema | {"components": self._closed})
        return [
            (error.instance_path, error.message[:300]) for error in validator.iter_errors(value)
        ]

    def check(self, response):
        """Its status, its media type and its JSON must be as documented."""
        request = response.request
        key = next(
            (method, path)
            for method, path in self.calls
            if method == request.method
            and re.fullmatch(re.sub(r"{\w+}", "[^/]+", path), request.url.path)
        )
        answer = self.resolve(self.calls[key]["responses"][str(response.status_code)])
        if response.read():
            media_type = response.headers["content-type"].partition(";")[0]
            assert media_type in answer["content"], key
            if media_type == "application/json":
                errors = self.errors(answer["content"][media_type]["schema"], response.json())
                assert not errors, (key, errors[:3])
        if response.is_success:
            self.checked.add(key)
