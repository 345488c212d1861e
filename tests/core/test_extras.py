"""What a user is told when the packages of an extra are missing."""

import re
import shlex
import sys
from importlib.metadata import requires
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from typer.testing import CliRunner

from neurojam.cli.app import app
from neurojam.core import InputError

ROOT = Path(__file__).parents[2]
DESCRIPTION = """
channels = ["C3"]
sfreq = 128
band = [8, 30]
window = [0, 1]
unit = "uV"
classes = ["left", "right"]
"""


@pytest.mark.parametrize(
    ("extra", "module", "command"),
    [
        ("cluster", "distributed", "audit study.toml --scheduler tcp://127.0.0.1:1 --out new"),
        ("datasets", "moabb.datasets", "dataset bci-iv-2a"),
        ("onnx", "onnx", "export toy --out new.onnx"),
        ("onnx", "onnx", "import input.toml simulated:mi --onnx toy --out new"),
        ("pretrained", "transformers", "image patch --model a/b --out new"),
    ],
)
def test_a_missing_extra_ends_in_a_command_for_its_packages(
    extra, module, command, toy_decoder, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MNE_DATA", str(tmp_path))
    monkeypatch.setitem(sys.modules, module, None)
    toy_decoder.save("toy")
    Path("input.toml").write_text(DESCRIPTION)
    Path("study.toml").write_bytes((ROOT / "examples/quick.toml").read_bytes())

    with pytest.raises(InputError, match=f"needs the {extra} extra") as caught:
        CliRunner().invoke(app, command.split(), catch_exceptions=False)

    arguments = str(caught.value).rpartition(": pip install ")[2]
    assert re.fullmatch(r'("[^"\']+" ?)+', arguments)
    advised = {Requirement(each).name for each in shlex.split(arguments)}
    declared = {
        each.name
        for each in map(Requirement, requires("neurojam"))
        if each.marker and each.marker.evaluate({"extra": extra}) and not each.marker.evaluate()
    }
    assert advised == declared


def test_nothing_advises_asking_pypi_for_neurojam_or_quotes_as_windows_cannot():
    folders = [
        "audit",
        "cli",
        "core",
        "dashboard",
        "decoder",
        "docs",
        "examples",
        "jammer",
        "streamer",
    ]
    files = [ROOT / "README.md", *(path for name in folders for path in (ROOT / name).rglob("*"))]
    advice = re.compile(r"""pip install (?:'|"?neurojam(?!-|\S* @ ))""")
    texts = [path for path in files if path.suffix in {".py", ".md", ".toml", ".html", ".js"}]
    assert not [path for path in texts if advice.search(path.read_text("utf-8"))]
