"""One setting of an attack: its type, bounds and help, for every interface.

They are plain dataclass fields, since crafting must need no more than torch, NumPy and SciPy.
"""

import math
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from ...core import InputError

_JSON_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string"}


@dataclass(frozen=True)
class Setting:
    kind: type  # bool, int, float or str
    default: Any  # None only where None is allowed
    description: str
    least: float = 0.0
    most: float = 1e9
    choices: tuple[str, ...] = ()  # of text

    def parse(self, name: str, given: Any) -> Any:
        """The value in this setting's type. It may be given as text, as a user types it."""
        value = given.strip().casefold() if isinstance(given, str) else given
        if self.default is None and value in (None, "none"):
            return None
        if self.kind is str:
            wanted = f"one of {', '.join(self.choices)}"
            if value in self.choices:
                return value
        elif self.kind is bool:
            wanted = "true or false"
            if isinstance(value, bool) or value in ("true", "false"):
                return value in (True, "true")
        else:
            wanted = "a whole number" if self.kind is int else "a number"
            wanted += f" from {self.least:g} to {self.most:g}"
            number = math.nan
            with suppress(TypeError, ValueError, OverflowError):
                number = math.nan if isinstance(value, bool) else float(value)
            if self.least <= number <= self.most and self.kind(number) == number:
                return self.kind(number)
        raise InputError(f"{name} cannot be {given!r:.40}. Give {wanted}.")

    def schema(self) -> dict[str, Any]:
        """As JSON Schema."""
        kind = _JSON_TYPES[self.kind]
        found = {"default": self.default, "description": self.description}
        found["type"] = [kind, "null"] if self.default is None else kind
        if self.kind in (int, float):
            found |= {"minimum": self.least, "maximum": self.most}
        if self.choices:
            found["enum"] = [*self.choices, None] if self.default is None else self.choices
        return found


def setting(kind: type, default: Any, description: str, **bounds: Any) -> Any:
    """A field of an attack. ``bounds`` are ``least``, ``most`` or ``choices``."""
    described = Setting(kind, default, description, **bounds)
    return field(default=default, metadata={"setting": described})
