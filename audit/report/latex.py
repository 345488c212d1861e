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
        "\n": "; ",
        "\N{MICRO SIGN}": r"\textmu{}",
        "\N{MULTIPLICATION SIGN}": r"$\times$",
        "\N{EN DASH}": "--",
        "\N{LEFT DOUBLE QUOTATION MARK}": "``",
        "\N{RIGHT DOUBLE QUOTATION MARK}": "''",
    }
)


def escape(text: str) -> str:
    return text.translate(_SPECIAL)


def _cell(entry: Entry | str) -> str:
    if isinstance(entry, str):
        return escape(entry)
    note = f" {{\\scriptsize ({escape(entry.note)})}}" if entry.note else ""
    return escape(entry.text) + note


def to_latex(table: Table, caveat: str = "") -> str:
    columns = "l" * table.n_labels + "r" * (len(table.header) - table.n_labels)
    head, *body = (" & ".join(map(_cell, row)) + r" \\" for row in (table.header, *table.rows))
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
