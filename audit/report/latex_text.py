"""Plain text as LaTeX in ASCII, and about how wide it is set."""

import re
import unicodedata

_LETTERS = "ss ae AE oe OE o O l L"
_SPECIAL = {
    **{letter: f"\\{letter}" for letter in "&%$#_{}"},
    # After \\ or \midrule, a bare bracket or star would be read as an argument.
    **{letter: f"{{{letter}}}" for letter in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': "{''}",  # Some of babel's languages make it a command.
    "\N{MICRO SIGN}": r"$\mu$",
    "\N{MULTIPLICATION SIGN}": r"$\times$",
    "\N{MINUS SIGN}": "$-$",
    "\N{PLUS-MINUS SIGN}": r"$\pm$",
    "\N{DEGREE SIGN}": r"$^\circ$",
    "\N{RIGHTWARDS ARROW}": r"$\rightarrow$",
    "\N{LEFTWARDS ARROW}": r"$\leftarrow$",
    "\N{EN DASH}": "--",
    "\N{EM DASH}": "---",
    "\N{LEFT DOUBLE QUOTATION MARK}": "{``}",
    "\N{RIGHT DOUBLE QUOTATION MARK}": "''",
    "\N{LEFT SINGLE QUOTATION MARK}": "{`}",
    "\N{RIGHT SINGLE QUOTATION MARK}": "'",
    **{letter: f"\\{name}{{}}" for letter, name in zip("ßæÆœŒøØłŁ", _LETTERS.split(), strict=True)},
}
_MARKS = "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327"
_ACCENTS = dict(zip(_MARKS, "`'^~=u.\"rHvc", strict=True))
_GREEK_NAMES = """
    alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau
    upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega
"""
_GREEK = dict(zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ", _GREEK_NAMES.split(), strict=True))
# In ems of Computer Modern, rounded up. Any other letter counts as the widest.
_WIDTHS = {
    letter: width
    for width, letters in {
        0.28: "il.,:;!'[]|",
        0.34: " -fj",
        0.39: "()Irst",
        0.45: "cez",
        0.5: "0123456789ago/*\N{EN DASH}\u201c\u201d",
        0.56: "bdhknpquvxyJS?$_{}\\",
        0.61: "\N{MICRO SIGN}Z",
        0.73: "wBCEFLPT",
        0.79: "ADGHKNOQRUVXY&<>=+@\N{MINUS SIGN}\N{MULTIPLICATION SIGN}",
        0.84: "m%#",
    }.items()
    for letter in letters
}
_WIDEST = 1.03


def _command(letter: str) -> str | None:
    """What sets one letter with no package, or None if nothing does."""
    if letter in _SPECIAL:
        return _SPECIAL[letter]
    if letter in _GREEK:
        return f"$\\{_GREEK[letter]}$"
    parts = unicodedata.normalize("NFD", letter)
    base, marks = parts[0], parts[1:]
    if not (base.isascii() and base.isprintable()):
        return None
    if marks in _ACCENTS:
        return f"\\{_ACCENTS[marks]}{{{base}}}" if base.isalpha() else None
    return None if marks else base


def settable(text: str) -> str:
    """On one line, and with a code such as ``[U+4E2D]`` for each letter that LaTeX lacks."""
    letters = " ".join(unicodedata.normalize("NFC", text).split())
    return "".join(each if _command(each) else f"[U+{ord(each):04X}]" for each in letters)


def escape(text: str) -> str:
    apart = re.sub("-(?=-)", "-\0", settable(text))  # Two hyphens would be set as a dash.
    return "".join(_command(each) or "{}" for each in apart)


def width_of(text: str) -> float:
    """Of ``settable`` text, in ems."""
    return sum(_WIDTHS.get(unicodedata.normalize("NFD", each)[0], _WIDEST) for each in text)
