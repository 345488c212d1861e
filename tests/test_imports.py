"""What may be imported where. Each check needs an interpreter of its own."""

import subprocess
import sys

import pytest

# Of everything that is installed, only these and what they require can be found.
BARE_MACHINE = """
import re, sys
from importlib.metadata import packages_distributions, requires

def canonical(name):
    return re.match(r"[\\w.-]+", name)[0].lower().replace("_", "-")

present = {"neurojam", "torch", "numpy", "scipy", "safetensors", "mpmath", "markupsafe"}
present |= {"pydantic", "lazy-loader", "packaging"}
for name in ("torch", "pydantic"):
    present |= {canonical(line) for line in requires(name) if "extra ==" not in line}
for module, distributions in packages_distributions().items():
    if not present & set(map(canonical, distributions)):
        sys.modules.setdefault(module, None)
assert sys.modules["fastapi"] is sys.modules["sklearn"] is sys.modules["mne"] is None
"""
TRAIN_AND_CRAFT = """
import numpy as np
from neurojam.core import Event, Recording
from neurojam.decoder import Decoder, train
from neurojam.jammer import Tlm, craft

data = np.random.default_rng(0).standard_normal((2, 6000), np.float32)
events = tuple(Event(600 * n, "ab"[n % 2]) for n in range(8))
recording = Recording("noise", data, 128.0, ("C3", "C4"), events, True)
decoder = Decoder.from_bytes(train([recording], max_steps=1).to_bytes())
assert craft(decoder, [recording], target="a", settings=Tlm(max_steps=1)).pattern.any()
"""


def python(*arguments):
    result = subprocess.run([sys.executable, "-P", *arguments], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-3000:]
    return result


def test_training_and_crafting_need_neither_mne_nor_the_services():
    python("-c", BARE_MACHINE + TRAIN_AND_CRAFT)


def imported_by(*arguments):
    log = python("-X", "importtime", *arguments).stderr
    return {line.split("|")[-1].strip() for line in log.splitlines()}


def test_training_and_crafting_import_neither_torchs_compiler_nor_sympy():
    imported = imported_by("-c", TRAIN_AND_CRAFT)
    assert "torch" in imported
    assert not imported & {"torch._dynamo", "sympy"}


@pytest.mark.parametrize("command", ["--help", "inspect simulated:mi"])
def test_light_commands_do_not_import_torch(command):
    imported = imported_by("-m", "neurojam.cli", *command.split())
    assert "typer" in imported
    assert "torch" not in imported
