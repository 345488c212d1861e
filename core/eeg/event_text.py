"""Events on one line, as ``--events`` takes them: ``T1=fists,T2,"mi,2,0"=left``.

Commas part the items, and an equals sign parts a label from its class. A name that holds either
stands in double quotes, within which a quote is doubled, as in CSV.
"""

import re
from collections.abc import Callable, Mapping

IsLabel = Callable[[str], bool]

_QUOTED = re.compile(r'\s*"((?:[^"]|"")*)"\s*(?=[,=]|\Z)')


def quote_name(name: str) -> str:
    """A label or a class as it can be typed among others."""
    if "," in name or "=" in name or name.startswith('"'):
        return '"' + name.replace('"', '""') + '"'
    return name


def spell_events(classes: Mapping[str, str]) -> str:
    """The line that gives each label its class."""
    return ",".join(
        quote_name(label) if label == name else f"{quote_name(label)}={quote_name(name)}"
        for label, name in classes.items()
    )


def split_items(
    line: str, is_label: IsLabel | None = None, comma: str = ","
) -> list[tuple[str, str]]:
    """Each item's label and class. Either is empty if the item lacks it.

    Args:
        line: What was typed.
        is_label: Knows the labels, which then need no quotes. Of two that fit, the longer is taken.
        comma: What parts the items. With "" there is only one.
    """
    items = []
    while line.strip():
        label, line = _first_name(line, f"={comma}", is_label)
        if line.startswith("="):
            name, line = _first_name(line[1:], comma)
            items.append((label, name))
        elif label:
            items.append((label, label))
        line = line[1:]
    return items


def _first_name(line: str, signs: str, is_label: IsLabel | None = None) -> tuple[str, str]:
    """The name that a line begins with, and the rest from the sign that ends it."""
    ends = [*(place for place, letter in enumerate(line) if letter in signs), len(line)]
    known = [end for end in ends if is_label and is_label(line[:end])]
    if not known and (quoted := _QUOTED.match(line)) and quoted.end() in ends:
        return quoted[1].replace('""', '"').strip(), line[quoted.end() :]
    end = max(known, default=ends[0])
    return line[:end].strip(), line[end:]


def likely_meant(line: str) -> dict[str, str]:
    """The classes of a line whose labels may hold signs, if each item ends with its class."""
    items = [item.strip(", ") for item in re.findall(r"[^=]*=[^,]*|.+", line) if item.strip(", ")]
    classes = {item.rpartition("=")[0] or item: item.rpartition("=")[2] for item in items}
    return classes if len(classes) == len(items) else {item: item for item in items}
