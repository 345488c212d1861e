"""A table for a paper. It needs only the booktabs package."""

from .blocks import Entry, Table

_SPECIAL = str.maketrans(
    {
        **{letter: f"\\{letter}" for letter in "&%$#_{}"},
        # After \\ or \midrule, a bare bracket or star would be read as an argument.
        **{letter: f"{{{letter}}}" for letter in "[]*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "\n": " ",
        "\N{MICRO SIGN}": r"\textmu{}",
        "\N{MULTIPLICATION SIGN}": r"$\times$",
        "\N{EN DASH}": "--",
        "\N{LEFT DOUBLE QUOTATION MARK}": "``",
        "\N{RIGHT DOUBLE QUOTATION MARK}": "''",
    }
)


def escape(text: str) -> str:
    return text.translate(_SPECIAL)


def _cell(entry: Entry | str, align: str) -> str:
    """Small print goes below its entry, which keeps a table within the page's width."""
    if isinstance(entry, str) or not entry.note:
        return escape(entry if isinstance(entry, str) else entry.text)
    notes = "".join(rf"\\[-3pt]{{\scriptsize {escape(line)}}}" for line in entry.note.splitlines())
    return rf"\begin{{tabular}}[t]{{@{{}}{align}@{{}}}}{escape(entry.text)}{notes}\end{{tabular}}"


def to_latex(table: Table, caveat: str = "") -> str:
    columns = "l" * table.n_labels + "r" * (len(table.header) - table.n_labels)
    rows = (table.header, *table.rows)
    head, *body = (" & ".join(map(_cell, row, columns)) + r" \\" for row in rows)
    lines = [
        r"\begin{table*}",
        r"\centering\small",
        f"\\caption{{{escape(f'{table.caption} {caveat}'.strip())}}}",
        f"\\begin{{tabular}}{{{columns}}}",
        *(r"\toprule", head, r"\midrule", *body, r"\bottomrule"),
        r"\end{tabular}",
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"
