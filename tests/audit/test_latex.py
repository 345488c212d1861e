"""Tables for LaTeX, as text."""

import re

from hypothesis import given, strategies as st

from neurojam.audit.report.blocks import Entry, Table
from neurojam.audit.report.latex import to_latex
from neurojam.audit.report.latex_text import escape


def test_text_stays_text():
    assert (
        escape("Zoe\u0308 \N{MICRO SIGN}V \u03b2 \u4e2d") == r"Zo\"{e} $\mu$V $\beta$ {[}U+4E2D{]}"
    )
    assert escape("--jobs\n\n50% ^^5c") == r"-{}-jobs 50\% \textasciicircum{}\textasciicircum{}5c"


@given(st.lists(st.integers(0, 0x3FF) | st.integers(0, 0x2300)).map(lambda n: "".join(map(chr, n))))
def test_any_text_becomes_ascii_with_no_command_of_its_own(text):
    found = escape(text)
    assert found.isascii()
    assert found.isprintable()
    # With our own commands gone, no special letter is left.
    ours = r"\$(\\\w+|-|\^\\circ)\$|\\\w+\{\}|\\[`'^~=u.\"rHvc]\{\w\}|\\[&%$#_{}]|\{[][*`']*\}"
    assert not re.search(r"[\\{}$&#^_%~]", re.sub(ours, "", found))


def test_a_large_table_goes_on_in_others_and_loses_nothing():
    header = ["Decoder", *(f"victim{n}" for n in range(20))]
    rows = [[f"row{r}", *(Entry(f"r{r}c{c}", "small") for c in range(20))] for r in range(70)]
    text = to_latex(Table("t", "Rates.", header, rows), "tab:t", "Simulated EEG.")
    cells = re.findall(r"r\d+c\d+", text)
    assert len(cells) == len(set(cells)) == 70 * 20
    assert text.count(r"\label{tab:t}") == 1
    parts = text.split(r"\begin{table*}")[1:]
    assert len(parts) > 6
    for part in parts:
        lines = [line for line in part.splitlines() if line.endswith(r"\\")]
        assert "Simulated EEG." in part
        assert lines[0].startswith("Decoder & victim")
        assert all(line.startswith("row") for line in lines[1:])
        assert len(lines) <= 30  # of 18 points each, on a page of 550
        assert {line.count(" & ") for line in lines} <= set(range(1, 10))
