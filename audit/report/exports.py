"""The results for other programs: tables for LaTeX, and gates as JUnit XML."""

from xml.etree import ElementTree

from ..results import Results
from ..results.rows import group_by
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
    """A table for a paper. It needs only the booktabs package."""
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


def junit_xml(results: Results) -> str:
    """CI systems show these as tests: a failed gate fails, and an invalid one is an error."""
    # Each is (suite, name, kind of problem or None, message).
    cases: list[tuple[str, str, str | None, str]] = []
    for each in results.verdict.findings:
        name = f"{each.baseline.decoder} is above chance, {each.baseline.protocol}-subject"
        cases.append(("validity", name, "error" if each.flaw else None, each.text))
    cases += [("cells", each.cell, "error", each.error) for each in results.run.failures]
    kinds = {"passed": None, "failed": "failure", "inconclusive": "failure", "invalid": "error"}
    cases += [
        (f"gate: {check.gate.name}", check.case, kinds[check.state], check.message)
        for check in results.checks
    ]

    def counts(chosen: list[tuple[str, str, str | None, str]]) -> dict[str, str]:
        problems = [problem for _, _, problem, _ in chosen]
        return {
            "tests": str(len(chosen)),
            "failures": str(problems.count("failure")),
            "errors": str(problems.count("error")),
        }

    root = ElementTree.Element("testsuites", counts(cases), name=results.study.title)
    for name, own in group_by(cases, lambda case: case[0]).items():
        suite = ElementTree.SubElement(root, "testsuite", counts(own), name=name)
        for _, title, problem, message in own:
            case = ElementTree.SubElement(suite, "testcase", classname=name, name=title)
            text = "".join(letter if letter.isprintable() else " " for letter in message)
            if problem:
                ElementTree.SubElement(case, problem, message=text)
            else:
                ElementTree.SubElement(case, "system-out").text = text
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'
