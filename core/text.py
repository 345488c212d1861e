"""Which characters a name, a label or a title may hold.

``str.isprintable`` is too strict. It refuses the joiners within emoji and Persian words, every
space but the plain one, and the characters that are newer than Python.
"""

import re
import unicodedata

from .errors import InputError

_UNSAFE = re.compile(
    "["
    r"\x00-\x1f\x7f-\x9f\u2028\u2029"  # control codes and line breaks
    r"\u202a-\u202e\u2066-\u2069"  # These reorder the text that follows them.
    r"\ud800-\udfff\ufffe\uffff"  # no characters, which UTF-8 or XML cannot hold
    "]"
)


def shown(text: str, instead: str = " ") -> str:
    """With ``instead`` for each character that could disturb what stands around it."""
    return _UNSAFE.sub(instead, text)


def is_visible(letter: str) -> bool:
    """Whether a character leaves a mark by itself, as a space or a joiner does not."""
    return not _UNSAFE.match(letter) and unicodedata.category(letter) not in ("Cf", "Zs")


def name_character(letter: str) -> str:
    """Such as ``U+200D (zero width joiner)``."""
    is_control = unicodedata.category(letter) == "Cc"
    name = unicodedata.name(letter, "a control code" if is_control else "no character")
    return f"U+{ord(letter):04X} ({name.lower()})"


def check_name(name: str) -> None:
    """Refuse one that ``shown`` would change, or of which nothing can be seen."""
    if found := _UNSAFE.search(name):
        raise InputError(
            f"{name!r} holds {name_character(found[0])}, which is not printable. Remove it."
        )
    if not any(map(is_visible, name)):
        raise InputError(f"A name needs a character that can be seen, and {name!r} has none.")
