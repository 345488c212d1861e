"""The errors that users are meant to read."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input. The message names the cause and the way out, and is shown with no traceback."""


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
