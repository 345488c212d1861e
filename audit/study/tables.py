"""What all tables of a study file share: tolerant keys and values, and errors that name the key."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import PurePosixPath
from typing import Annotated, Any, ClassVar, Self, TypeVar

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    GetPydanticSchema,
    ValidationError,
    model_validator,
)
from pydantic.fields import FieldInfo

from ...core import InputError, Registry, Settings, find_name, option
from ...core.errors import Spelling, current_spelling, spelled
from ...core.settings import explain
from ...core.text import check_name

T = TypeVar("T")

MAX_NAME = 200
SUBJECT = "{subject}"  # in a file's path, for a file of each subject

# Options of the audit itself, and the keys that are not their Python keyword.
_AUDIT_OPTIONS = ("out", "data", "jobs", "scheduler", "network", "device", "trust_code")
_KEYS = {"n_samples": "samples", "n_channels": "mini"}
_EXAMPLES = {
    "subjects": '[subjects], and below it S1 = ["run1.edf", "run2.edf"]',
    "paradigm": 'paradigm = "mi"',
    "events": 'events = { T1 = "left", T2 = "right" }',
    "model": 'model = "eegnet", or file = "mine.safetensors"',
    "measure": 'measure = "bca"',
    "at_least": "at_least = 0.5",
    "at_most": "at_most = 0.5",
}


def to_toml(value: object) -> str:
    """A value as it stands on one line of a study file."""
    if isinstance(value, Mapping):
        pairs = (f"{to_toml(key)} = {to_toml(each)}" for key, each in value.items())
        return f"{{ {', '.join(pairs)} }}"
    return json.dumps(value, ensure_ascii=False)


def after_path(name: str, value: object) -> str:
    """Spells a reading option."""
    return f"`PATH::{name}={'...' if value is None else value}`"


def _as_key(outside: Spelling, name: str, value: object) -> str:
    if name in _AUDIT_OPTIONS:
        return outside(name, value)
    if name == "resample":  # The one reading option that later steps suggest.
        return after_path(name, value)
    key = _KEYS.get(name, name)
    return f"`{key}`" if value is None else f"{key} = {to_toml(value)}"


def spelled_as_keys() -> AbstractContextManager[None]:
    """Make messages name options as a study file does, but for those of the audit itself."""
    return spelled(partial(_as_key, current_spelling()))


class LocatedError(InputError):
    """A complaint with its place in front: a file, a key, or both."""

    def __init__(self, place: str, bare: str) -> None:
        super().__init__(f"{place}: {bare}")
        self.place, self.bare = place, bare


@contextmanager
def at(place: str, joint: str = ": ") -> Iterator[None]:
    """Put a place in front of any complaint. ``joint`` leads on to a place within it."""
    try:
        yield
    except LocatedError as error:
        raise LocatedError(f"{place}{joint}{error.place}", error.bare) from error
    except InputError as error:
        raise LocatedError(place, str(error)) from error


def missing(key: str) -> LocatedError:
    return LocatedError(key, f"This key is missing. Add it, as in: {_EXAMPLES[key]}")


class StudyTable(Settings):
    """A TOML table, whose keys may be in any letter case.

    One with a ``registry`` also takes the settings of all that is registered there, and gathers
    them in its field ``settings``.
    """

    model_config = ConfigDict(use_attribute_docstrings=True)
    registry: ClassVar[Registry[Any] | None] = None

    @classmethod
    def setting_fields(cls) -> dict[str, FieldInfo]:
        kinds = cls.registry.usable().values() if cls.registry else ()
        return {key: field for kind in kinds for key, field in kind.model_fields.items()}

    @model_validator(mode="before")
    @classmethod
    def _find_keys(cls, typed: Any) -> dict[str, Any]:
        own = {field.alias or name: field for name, field in cls.model_fields.items()}
        known, values = own | cls.setting_fields(), {}
        for name, value in mapping(typed).items():
            key = find_name("key", name, known)
            if key in values:
                raise InputError(f"The key {key!r} is given twice. Keep one.")
            values[key] = value
        for key in [key for key in values if key not in own]:
            if key in mapping(values.setdefault("settings", {})):
                raise InputError(f"The key {key!r} is given twice. Keep one.")
            values["settings"][key] = values.pop(key)
        return values

    @classmethod
    def read(cls, values: Mapping[str, Any]) -> Self:
        """Check the values. The first mistake is raised with its keys, such as ``gates[2].xi``."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            first = error.errors()[0]
        keys = [part for part in first["loc"] if isinstance(part, str)][:2]
        message = explain({**first, "loc": keys})
        if not keys:
            raise InputError(message)
        if first["type"] == "missing" and keys[-1] in _EXAMPLES:
            message = missing(keys[-1]).bare
        if first["type"] in ("int_type", "float_type", "bool_type") and isinstance(
            first["input"], str
        ):
            message += " Only text goes in quotes."
        if first["loc"][1:] and isinstance(number := first["loc"][1], int):
            keys[0] += f"[{number + 1}]"
        raise LocatedError(".".join(keys), message)

    def refuse(self, keys: Iterable[str], reason: str) -> None:
        """Raise if one of these keys was typed."""
        for key in keys:
            if key in self.model_fields_set or key in getattr(self, "settings", ()):
                raise LocatedError(key, f"{reason} Remove the key.")

    def choose(self, name: str, kind: str, known: Iterable[str]) -> tuple[str, ...]:
        """The names in a field, as they are spelled where the study defines them."""
        choices = dict.fromkeys(known)
        with at(type(self).model_fields[name].alias or name):
            return tuple(dict.fromkeys(find_name(kind, n, choices) for n in getattr(self, name)))


def mapping(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"Expected a table of keys and values, not {value!r}.")
    return value


def items(value: Any) -> list[Any]:
    """A list, or a single value that stands for a list of one."""
    if value == []:
        raise InputError("The list is empty. Give a value, or leave the key out.")
    return value if isinstance(value, list) else [value]


def text(value: Any) -> str:
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise InputError(f"Expected some text in quotes, not {value!r}.")
    return value.strip()


def label(value: Any) -> str:
    """A name on one line. Event codes and classes are often typed as bare numbers."""
    name = " ".join(text(str(value) if type(value) is int else value).split())
    if len(name) > MAX_NAME:
        raise InputError(f"A name has at most {MAX_NAME} characters, and this one has {len(name)}.")
    check_name(name)
    return name


def expand(path: str) -> str:
    """A path with ``~`` and its environment variables filled in. ``$$`` is a dollar sign."""

    def value(match: re.Match[str]) -> str:
        if not (name := match[1] or match[2]):
            return "$"
        if not os.environ.get(name):
            raise InputError(
                f"The environment variable {name} is not set. Set it, or use {option('data')}."
            )
        return os.environ[name]

    return os.path.expanduser(re.sub(r"\$\$|\$\{(\w+)\}|\$([A-Za-z_]\w*)", value, path))  # noqa: PTH111


def name_after_file(path: str, otherwise: str) -> str:
    return label(PurePosixPath(path).stem.replace(SUBJECT, "").strip("-_. ") or otherwise)


def one_of(kind: str, names: Iterable[str]) -> GetPydanticSchema:
    """Annotates a choice: any letter case will do, and a mistake is told the nearest name."""
    find = BeforeValidator(lambda value: find_name(kind, label(value), names))
    return GetPydanticSchema(
        lambda source, handler: handler.generate_schema(Annotated[source, find]),
        lambda schema, handler: {"enum": list(names)},
    )


def _one_or_more(schema: Any, handler: Any) -> dict[str, Any]:
    listed = handler(schema)
    return {"anyOf": [listed["items"], listed]}


def whole(least: int, most: int) -> GetPydanticSchema:
    """Annotates a whole number, which may be typed as 3.0 or 1e3."""
    exact = BeforeValidator(lambda n: int(n) if isinstance(n, float) and n.is_integer() else n)
    number = Annotated[int, Field(strict=True, ge=least, le=most), exact]
    return GetPydanticSchema(lambda source, handler: handler.generate_schema(number))


Label = Annotated[str, BeforeValidator(label, json_schema_input_type=str | int)]
Seed = Annotated[int, whole(0, 2**32 - 1)]
Steps = Annotated[int, whole(1, 10**6)]
Text = Annotated[str, BeforeValidator(text)]
PathText = Annotated[Text, AfterValidator(lambda path: path.replace("\\", "/"))]
ONE_OR_MORE = GetPydanticSchema(get_pydantic_json_schema=_one_or_more)
Listed = Annotated[tuple[T, ...], BeforeValidator(items), ONE_OR_MORE]
Many = Annotated[Listed[T], AfterValidator(lambda values: tuple(dict.fromkeys(values)))]
"""As ``Listed``, with repeats dropped."""
