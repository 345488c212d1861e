"""Mappings that must not grow for as long as the bench runs."""

from typing import Any


def remember(mapping: dict[Any, Any], key: object, value: object, limit: int) -> None:
    """Beyond ``limit`` keys, the one that came first makes way."""
    mapping[key] = value
    if len(mapping) > limit:
        del mapping[next(iter(mapping))]
