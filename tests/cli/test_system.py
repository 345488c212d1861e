"""``neurojam list``, and how the library's messages spell options."""

import json
import subprocess
import sys
from importlib.metadata import EntryPoint

import pytest

from neurojam.cli.options import as_flag
from neurojam.decoder import DEFENCES


def test_list_shows_every_kind(neurojam):
    code, text, _ = neurojam("list", "--json")
    found = json.loads(text)
    assert (code, list(found)) == (0, ["attacks", "models", "paradigms", "defences", "readers"])
    assert {each["package"] for entries in found.values() for each in entries} >= {"neurojam"}
    defaults = {key: each["default"] for key, each in found["defences"][0]["settings"].items()}
    assert defaults == {"xi": None, "max_cost": 0.05}
    assert found["readers"][0]["suffixes"] == [".edf"]


def test_list_names_a_broken_plugin_beside_the_others(neurojam, monkeypatch):
    broken = EntryPoint("broken", "no_such_module:Defence", DEFENCES.group)
    monkeypatch.setattr(DEFENCES, "_entries", {**DEFENCES._entries, "broken": broken})
    code, text, _ = neurojam("list", "Defences")
    assert code == 0
    assert "xi  The budget that it prepares for. By default it chooses one." in text
    assert "max_cost=0.05  The clean accuracy" in text
    assert "broken: BROKEN [no_such_module]" in text and "cannot be loaded" in text
    assert "Attacks" not in text


def test_list_refuses_an_unknown_kind(neurojam):
    code, _, message = neurojam("list", "attack")
    assert (code, "Did you mean 'attacks'" in message) == (2, True)


@pytest.mark.parametrize(
    ("name", "value", "spelling"),
    [
        ("n_samples", 64, "--samples 64"),
        ("method", "auto", "`craft --method auto`"),
        ("unit", "uV", "PATH::unit=uV"),
        ("tmin", None, "tmin"),
    ],
)
def test_a_flag_that_the_command_lacks_is_not_suggested(name, value, spelling):
    assert as_flag(name, value, flags={"--samples"}) == spelling


def test_a_message_names_the_command_that_has_the_flag(neurojam, toy_decoder, tmp_path):
    decoder, template = tmp_path / "decoder", tmp_path / "template"
    toy_decoder.save(decoder)
    neurojam("craft", decoder, "--method=noise", "--inject=epoch", "--out", template)
    export = "export", "simulated:mi", "--template", template, "--out", tmp_path / "a_raw.fif"
    code, _, message = neurojam(*export)
    assert (code, "`craft --inject stream`" in message) == (2, True)


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-P", "-X", "importtime", "-m", "neurojam.cli", "--help"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.split("|")[-1].strip() for line in log.splitlines()}
    assert "typer" in imported
    assert not imported & {"scipy.signal", "pandas", "mne", "matplotlib", "fastapi"}
