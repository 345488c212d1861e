"""How an object shows itself: as a line in a console, a table in a notebook, and JSON."""

from collections.abc import Callable, Mapping
from html import escape
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, GetPydanticSchema, model_serializer

from .text import shown

T = TypeVar("T")
_AS_IT_IS = GetPydanticSchema(lambda _, handler: handler(Any))
Unlisted = Annotated[T, _AS_IT_IS, Field(exclude=True)]  # a field that is left out of the JSON


class Summarised:
    """Gives a class ``repr`` and a notebook's table from its ``_facts``.

    A dataclass must say ``repr=False``, or it writes its own. A pydantic model must name this
    class before ``BaseModel``.
    """

    def _facts(self) -> Mapping[str, object]:
        """A few short values, by their headings. One that is None is left out."""
        raise NotImplementedError

    def _shown(self) -> dict[str, str]:
        # A file may name its channels and events anything, a terminal's control codes included.
        return {
            heading: shown(str(value), "?")
            for heading, value in self._facts().items()
            if value is not None
        }

    def __repr__(self) -> str:
        facts = " | ".join(f"{heading}: {text}" for heading, text in self._shown().items())
        return f"<{type(self).__name__} | {facts}>"

    __str__ = __repr__

    def _repr_html_(self) -> str:
        rows = "".join(
            f'<tr><th>{escape(heading)}</th><td style="text-align: left">{escape(text)}</td></tr>'
            for heading, text in self._shown().items()
        )
        return f"<table><caption>{type(self).__name__}</caption>{rows}</table>"


class Result(BaseModel):
    """What a workflow finds. ``model_dump`` gives its JSON, the same in every interface."""

    model_config = ConfigDict(frozen=True, serialize_by_alias=True, defer_build=True)
    __eq__ = object.__eq__  # Some hold arrays, so each equals only itself.

    def __hash__(self) -> int:
        return id(self)

    def _about(self) -> dict[str, Any]:
        """The keys that say what it is about. They stand before its fields."""
        return {}

    @model_serializer(mode="wrap")
    def _dump(self, fields: Callable[["Result"], dict[str, Any]]) -> dict[str, Any]:
        return self._about() | fields(self)
