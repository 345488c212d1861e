"""One rule says which characters a name may hold, wherever one is typed or shown."""

import re

import pytest

from neurojam.audit import read_study
from neurojam.audit.study.tables import label
from neurojam.core import InputError, Speller
from neurojam.core.text import shown
from neurojam.dashboard.state.names import one_line

TYPED = {
    "joined emoji": "Team \U0001f469\u200d\U0001f52c",
    "a flag's tags": "\U0001f3f4\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f",
    "an emoji newer than Python": "\U0001fae9",
    "Persian": "\u0645\u06cc\u200c\u062e\u0648\u0627\u0647\u0645",
    "Hebrew with a mark": "\u05de\u05d7\u05e7\u05e8 2\u200f",
    "a soft hyphen": "Ruhe\u00adphase",
    "no-break spaces": "Essai\u202f: 10\u00a0Hz",
}


@pytest.mark.parametrize("name", TYPED.values(), ids=TYPED)
def test_what_people_type_is_kept(name):
    assert shown(name) == name
    assert label(name) == one_line(name) == name.replace("\u202f", " ").replace("\u00a0", " ")


def test_a_study_has_a_title_with_a_joined_emoji(tmp_path):
    title = TYPED["joined emoji"]
    lines = f"title = '{title}'", "paradigm = 'mi'", "events = 'a,b'", "subjects.S1 = 'run.edf'"
    (tmp_path / "study.toml").write_text("\n".join(lines), "utf-8")
    assert read_study(tmp_path / "study.toml").title == title


@pytest.mark.parametrize(
    ("letter", "named"),
    [
        ("\x1b", "U+001B (a control code)"),
        ("\x9b", "U+009B (a control code)"),
        ("\u202e", "U+202E (right-to-left override)"),
        ("\u2067", "U+2067 (right-to-left isolate)"),
        ("\uffff", "U+FFFF (no character)"),
    ],
)
def test_a_refused_character_is_named(letter, named):
    with pytest.raises(InputError, match=re.escape(named)):
        label(f"a{letter}b")
    with pytest.raises(InputError, match=re.escape(named)):
        Speller(layout=["AB", f"C{letter}"])
    assert one_line(f"a{letter}b") == "a b"


def test_a_name_stays_on_one_line_and_can_be_seen():
    assert shown("a\nb\u2028c\x85d") == label("a\nb\u2028c\x85d") == "a b c d"
    assert one_line("\u200d \u200c") == ""
    with pytest.raises(InputError, match="can be seen"):
        label("\u200d \u200c")
    with pytest.raises(InputError, match=r"U\+200D \(zero width joiner\)"):
        Speller(layout=["AB", "\U0001f469\u200d\U0001f52c"])
