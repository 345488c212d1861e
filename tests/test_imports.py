"""What may be imported where. Each check needs an interpreter of its own."""

import subprocess
import sys
from pathlib import Path

import pytest

NEVER_NEEDED = {"torch._dynamo", "sympy", "sklearn", "pandas", "matplotlib", "mne", "fastapi"}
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


def python(*arguments, code=0):
    result = subprocess.run([sys.executable, "-P", *arguments], capture_output=True, text=True)
    assert result.returncode == code, result.stderr[-3000:]
    return result


def test_training_and_crafting_need_neither_mne_nor_the_services():
    python("-c", BARE_MACHINE + TRAIN_AND_CRAFT)


def imported_by(*arguments):
    return modules_in(python("-X", "importtime", *arguments).stderr)


def modules_in(log):
    return {line.split("|")[-1].strip() for line in log.splitlines()}


def test_training_and_crafting_import_neither_torchs_compiler_nor_sympy():
    imported = imported_by("-c", TRAIN_AND_CRAFT)
    assert "torch" in imported
    assert not imported & {"torch._dynamo", "sympy"}


@pytest.mark.parametrize("command", ["--help", "inspect simulated:mi", "audit {study} --check"])
def test_light_commands_do_not_import_torch(command):
    study = Path(__file__).parents[1] / "examples/quick.toml"
    words = (word.format(study=study) for word in command.split())
    imported = imported_by("-m", "neurojam.cli", *words)
    assert "typer" in imported
    assert "torch" not in imported


@pytest.fixture
def in_a_folder(tmp_path, monkeypatch, toy_decoder):
    monkeypatch.chdir(tmp_path)
    toy_decoder.save("toy")
    (tmp_path / "text").write_text("no decoder")


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("train simulated:mi --events left,rihgt --out new", "Did you mean 'right'"),
        ("train simulated:mi --model eegnett --out new", "Did you mean 'eegnet'"),
        ("train simulated:mi --device gpu --out new", "Unknown device"),
        ("train simulated:mi --out text/new", "text is not a folder"),
        ("train absent.edf --out new", "no recording at"),
        ("craft toy simulated:mi --target c --out new", "Unknown class"),
        ("craft toy simulated:mi --timing chosen --out new", "Only a speller"),
        ("evaluate absent simulated:mi", "Cannot read the decoder"),
        ("detect text simulated:mi", "not a neurojam decoder"),
        ("export absent --out new.onnx", "Cannot read the decoder"),
        ("audit absent.toml --out new", "Cannot read the study"),
        ("audit toy simulated:mi --out text/new", "text is not a folder"),
        ("import absent.toml simulated:mi --onnx text --out new", "Cannot read the description"),
        ("substitute absent --queries 1 --out new", "is not there"),
        ("image patch absent.npz --model digits --out new", "is not there"),
        ("image patch --model absent.safetensors --out new", "no model at"),
    ],
)
@pytest.mark.usefixtures("in_a_folder")
def test_bad_input_is_refused_before_anything_slow_is_imported(command, cause):
    log = python("-X", "importtime", "-m", "neurojam.cli", *command.split(), code=2).stderr
    assert cause in log
    assert not modules_in(log) & {"torch", "scipy.signal", *NEVER_NEEDED}


@pytest.mark.usefixtures("in_a_folder")
def test_the_usual_commands_import_only_what_they_use():
    for command in (
        "train simulated:mi --events left,right --max-steps 1 --out made",
        "craft made simulated:mi --method tlm --set max_steps=1 --out template",
        "evaluate made simulated:mi:1:2 --template template",
    ):
        imported = imported_by("-m", "neurojam.cli", *command.split())
        assert "torch" in imported
        assert not imported & NEVER_NEEDED, command


@pytest.mark.parametrize(("module", "printed"), [("triton", "collected\n"), ("another", "")])
def test_the_exit_is_collected_only_if_triton_would_report_leaks(module, printed):
    program = f"""
import gc, os, sys, types
from neurojam.core.workers import spare_collections

class Cycle:
    def __del__(self, write=os.write):
        write(1, b"collected\\n")

spare_collections()
module = sys.modules["{module}"] = types.ModuleType("{module}")
module.cycle = Cycle()
module.cycle.itself = module.cycle
gc.freeze()
"""
    assert python("-c", program).stdout == printed
