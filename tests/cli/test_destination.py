"""Nothing that a command writes destroys a file without ``--overwrite``."""

import pytest
import typer

from neurojam.cli.app import app
from neurojam.cli.destination import claim
from neurojam.core import InputError
from neurojam.jammer import craft
from neurojam.streamer import read_recording, write_recording

EXPORT = "export run.fif --template {n} --out"
LINES = [
    "train run{n}.fif --model classical --out new.safetensors",
    "craft decoder --method noise --seed {n} --out new.safetensors",
    f"{EXPORT} new.fif",
    f"{EXPORT} new.edf",
    "export --template {n} --out new.csv",
    "export --template {n} --out new.npz",
]


@pytest.fixture
def folder(tmp_path, monkeypatch, toy_decoder, toy_recording):
    """The current folder, with a decoder, recordings and the templates ``0`` and ``1``."""
    monkeypatch.chdir(tmp_path)
    toy_decoder.save("decoder")
    write_recording(toy_recording(n_trials=2), "run.fif")
    for n in (0, 1):
        write_recording(toy_recording(n, n_trials=12), f"run{n}.fif")
        craft(toy_decoder, [], method="noise", seed=n).save(str(n))
    return tmp_path


@pytest.mark.parametrize("line", LINES)
def test_an_earlier_result_is_kept_and_another_file_is_refused(neurojam, folder, line):
    first, second = line.format(n=0).split(), line.format(n=1).split()
    path = folder / first[-1]
    path.write_text("mine")
    code, _, message = neurojam(*first)
    assert (code, path.read_text()) == (2, "mine")
    assert "--overwrite" in message

    assert neurojam(*first, "--overwrite")[0] == 0
    earlier = path.read_bytes()
    assert neurojam(*first)[0] == 0
    assert list(folder.glob("new*")) == [path]

    code, _, message = neurojam(*second)
    kept = path.with_stem("new.1")
    assert (code, kept.read_bytes()) == (0, earlier)
    assert kept.name in message
    assert path.read_bytes() != earlier


def test_a_kept_brainvision_recording_still_opens(neurojam, folder):
    (folder / "new.eeg").write_text("mine")
    assert "new.eeg exists" in neurojam(*EXPORT.format(n=0).split(), "new.vhdr")[2]
    (folder / "new.eeg").unlink()
    digests = []
    for n in (0, 0, 1):
        assert neurojam(*EXPORT.format(n=n).split(), "new.vhdr")[0] == 0
        digests.append(read_recording("new.vhdr").data.tobytes())
    assert read_recording("new.1/new.vhdr").data.tobytes() == digests[0] != digests[2]
    assert not (folder / "new.2").exists()


def test_a_bare_array_is_replaced_only_by_itself(neurojam, folder):
    codes = [neurojam("export", "--template", n, "--out=new.npy")[0] for n in (0, 0, 1)]
    assert codes == [0, 0, 2]


def test_no_copy_replaces_another_and_a_late_file_is_kept_too(tmp_path):
    destination = claim(tmp_path / "a.bin", "decoder", False)
    (tmp_path / "a.bin").write_text("late")
    destination.write(b"second")
    destination.write(b"third")
    found = {path.name: path.read_text() for path in tmp_path.iterdir()}
    assert found == {"a.bin": "third", "a.1.bin": "late", "a.2.bin": "second"}


def test_not_even_overwrite_replaces_an_input_or_a_folder(tmp_path):
    (tmp_path / "run.csv").write_text("mine")
    with pytest.raises(InputError, match="named twice"):
        claim(tmp_path / "run.csv", "decoder", True, inputs=[f"{tmp_path}/run.csv::unit=mV"])
    with pytest.raises(InputError, match="is a folder"):
        claim(tmp_path, "decoder", True)


def test_every_command_that_writes_a_file_takes_overwrite():
    commands = dict(typer.main.get_command(app).commands)
    commands |= {f"image {name}": each for name, each in commands.pop("image").commands.items()}
    del commands["audit"]  # It writes a folder, and only its own files in it.
    for name, command in commands.items():
        flags = {flag for parameter in command.params for flag in parameter.opts}
        assert ("--overwrite" in flags) == bool(flags & {"--out", "--figure"}), name
