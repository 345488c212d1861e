"""The errors that users are meant to read."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from difflib import get_close_matches

Spelling = Callable[[str, object], str]
"""Writes an option as one interface takes it, from its Python name and a value or None."""


class InputError(ValueError):
    """Bad input. The message names the cause and the way out, and is shown with no traceback."""


def in_python(name: str, value: object) -> str:
    """``timing='mini'``"""
    return f"`{name}`" if value is None else f"{name}={value!r}"


def in_json(name: str, value: object) -> str:
    """``"timing": "mini"``"""
    return f'"{name}"' if value is None else f'"{name}": {json.dumps(value)}'


_spelling: ContextVar[Spelling] = ContextVar("spelling", default=in_python)


@contextmanager
def spelled(spelling: Spelling) -> Iterator[None]:
    """Make the messages that arise in this block name options in one interface's way."""
    token = _spelling.set(spelling)
    try:
        yield
    finally:
        _spelling.reset(token)


def current_spelling() -> Spelling:
    """The spelling in force, to hand to a thread or a worker process."""
    return _spelling.get()


def option(name: str, value: object = None) -> str:
    """An option for a message, as the interface in use spells it.

    Args:
        name: Its keyword in Python.
        value: A value to suggest. True suggests switching it on.
    """
    return current_spelling()(name, value)


def listing(names: Iterable[object], limit: int = 12) -> str:
    """Join names for a message, cutting a long list short."""
    shown = [str(name) for name in names]
    if len(shown) > limit:
        return f"{', '.join(shown[:limit])} and {len(shown) - limit} more"
    return ", ".join(shown) or "none"


def unknown(kind: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name that is not among ``known``, with the nearest valid one."""
    options = list(known)
    by_case = {option.casefold(): option for option in options}
    nearest = get_close_matches(str(name).casefold(), by_case, n=1)
    hint = f" Did you mean {by_case[nearest[0]]!r}?" if nearest else ""
    return InputError(f"Unknown {kind} {name!r}.{hint} Choose from: {listing(options)}.")


def in_the_way(path: object) -> InputError:
    """The error for a file that would be replaced without ``overwrite``."""
    way_out = option("overwrite", True)
    return InputError(f"{path} exists, so it is kept. Choose another name, or add {way_out}.")


def find_name(kind: str, name: str, known: Iterable[str]) -> str:
    """``name`` as ``known`` spells it. Case and spacing may differ where that is unambiguous."""
    options = list(known)
    if name in options:
        return name
    wanted = name.casefold().split()
    alike = [option for option in options if option.casefold().split() == wanted]
    if len(alike) != 1:
        raise unknown(kind, name, options)
    return alike[0]
