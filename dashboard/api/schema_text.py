"""JSON Schemas as Markdown, for the API page and the manual."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

Schema = dict[str, Any]  # a JSON Schema

BOUNDS = {"minimum": "from", "exclusiveMinimum": "above", "maximum": "up to"}


def table(header: str, rows: Iterable[Iterable[str]]) -> str:
    cells = [[" ".join(cell.split()).replace("|", "\\|") for cell in row] for row in rows]
    lines = [header, "---|" * header.count("|") + "---", *map(" | ".join, cells)]
    return "\n".join(f"| {line} |" for line in lines) if cells else ""


def kinds(schema: Schema) -> Iterator[str]:
    """The types or the values that a schema allows."""
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        is_body = schema["$ref"].startswith("#/components/")
        yield f"[{name}](#{name.lower()})" if is_body else "table"
    elif choices := schema.get("anyOf", schema.get("oneOf")):
        for each in choices:
            yield from kinds(each)
    elif "enum" in schema or "const" in schema:
        yield from (f"`{each}`" for each in schema.get("enum") or [schema["const"]])
    elif schema.get("type") == "array":
        yield "list"
    elif schema.get("format") == "binary":
        yield "file"
    elif "maxLength" in schema:
        yield f"string of up to {schema['maxLength']} characters"
    elif schema.get("type") not in (None, "null"):
        # Bounds far from 1 only guard against overflow.
        bounds = [
            f"{words} {schema[key]:g}"
            for key, words in BOUNDS.items()
            if key in schema and (schema[key] == 0 or 1e-6 < abs(schema[key]) < 1e6)
        ]
        yield " ".join([schema["type"], *bounds])


def kind(schema: Schema) -> str:
    if schema.get("items"):
        return f"list of {kind(schema['items'])}"
    found = dict.fromkeys(kinds(schema))
    if "string" in found:
        found.pop("integer", None)  # A name may be written as a number.
    return " or ".join(found)


def default(schema: Schema) -> str:
    """Empty if it is nothing, for which the description speaks."""
    if schema.get("default") in (None, "", [], [None], {}):
        return ""
    return f"`{json.dumps(schema['default'])}`"


def fields(schema: Schema) -> str:
    """A table of an object's keys, with the first paragraph of each one's description."""
    rows = []
    for name, field in schema.get("properties", {}).items():
        given = "required" if name in schema.get("required", ()) else default(field)
        meaning = field.get("description", "").partition("\n\n")[0]
        rows.append([f"`{name}`", kind(field), given, meaning])
    return table("Key | Type | Default | Meaning", rows)
