"""The commands and the launcher, as separate processes."""

import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress

import mne
import psutil
import pytest

from neurojam.core import InputError
from neurojam.core.confine import why_ports_stay_open
from waiting import until

NEUROJAM = [sys.executable, "-m", "neurojam.cli"]


def neurojam(*arguments):
    return subprocess.run([*NEUROJAM, *map(str, arguments)], capture_output=True, text=True)


def alive(processes):
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


@pytest.fixture(scope="module")
def files(tmp_path_factory, decoder, imagery):
    """A decoder and two recordings."""
    folder = tmp_path_factory.mktemp("files")
    decoder.save(folder / "decoder.safetensors")
    paths = [folder / "-it's one_raw.fif", folder / "two_raw.fif"]
    for recording, path in zip(imagery, paths, strict=True):
        info = mne.create_info(list(recording.ch_names), recording.sfreq, "eeg")
        raw = mne.io.RawArray(recording.data * 1e-6, info, verbose="error")
        samples, labels = zip(*recording.events, strict=True)
        onsets = [sample / recording.sfreq for sample in samples]
        raw.set_annotations(mne.Annotations(onsets, 0, labels)).save(path, verbose="error")
    return [folder / "decoder.safetensors", *paths]


@pytest.mark.parametrize(
    "timing", [pytest.param("free", marks=pytest.mark.quick), "locked", "mini"]
)
def test_live_evaluation_decides_as_offline_does(files, decoder, template_for, imagery, timing):
    from neurojam.audit import evaluate
    from neurojam.streamer import read_recording

    template, path = template_for(imagery[0], timing, xi=30), files[0].with_name(timing)
    template.save(path)
    live = ["--live", "--speed=1000", *(["--network"] if why_ports_stay_open() else [])]
    done = neurojam("evaluate", *files, "--template", path, *live, "--json")
    assert done.returncode == 0, done.stderr

    result, recordings = json.loads(done.stdout), [read_recording(file) for file in files[1:]]
    assert result["trials"] == evaluate(decoder, recordings, template).to_json()["trials"]
    assert len(result["trials"]) == 16
    assert any(trial["clean"] != trial["attacked"] for trial in result["trials"])
    live = result["live"]
    assert (live["samples_sent"], live["samples_lost"]) == (sum(r.n_times for r in recordings), 0)
    assert 0 < live["latency_ms"] <= live["latency_p99_ms"]


def test_a_real_speller_writes_live_what_it_writes_offline(real_eeg):
    from neurojam.audit import evaluate_live
    from neurojam.decoder import train
    from neurojam.jammer import craft
    from neurojam.streamer import read_recording

    seen, unseen = (real_eeg / f"p300_speller/sub08_{part}_raw.fif" for part in ("train", "test"))
    decoder, whole = train(seen, model="classical"), read_recording(unseen)
    template = craft(decoder, seen, xi=0.3, method="tlm")
    pause = next(sample for sample, label in whole.events if label == "char/T") - 300
    halves = [whole.crop(0, pause), whole.crop(pause, whole.stop)]
    found = evaluate_live(decoder, halves, template, spell="hello", speed=200)
    assert (found.speller.clean, found.speller.attacked) == ("WATER", "HELLO")
    assert found.live.same_as_offline
    assert (found.live.samples_sent, found.live.samples_lost) == (whole.n_times, 0)


@pytest.mark.parametrize("in_thread", [False, True])
def test_a_notebook_evaluates_its_own_objects_live_and_is_left_clean(
    files, template_for, imagery, tmp_path, monkeypatch, capfd, in_thread
):
    from neurojam.audit import evaluate_live

    async def cell():
        return await asyncio.to_thread(run) if in_thread else run()

    def run():
        return evaluate_live(
            files[0], recordings, template, speed=1000, progress=lambda done, _: shares.append(done)
        )

    first, second = imagery
    recordings = [first.crop(1000, first.stop), second.resampled(2 * second.sfreq)]
    template, shares = template_for(first, xi=30), []
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    before = set(psutil.Process().children(recursive=True))
    result = asyncio.run(cell())

    assert result.live.same_as_offline and result.noise_trials
    assert (result.live.samples_sent, result.live.samples_lost) == (
        first.stop - 1000 + second.n_times,
        0,
    )
    assert (shares[0], shares[-1]) == (0, 1)
    assert set(psutil.Process().children(recursive=True)) == before
    assert not list(tmp_path.glob("neurojam-*"))
    assert capfd.readouterr() == ("", "")


def test_a_closed_terminal_ends_a_live_evaluation_and_leaves_nothing(files, tmp_path):
    command = ["env", "--default-signal=HUP", *NEUROJAM, "evaluate", *files, "--live"]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as parent:
        try:
            until(lambda: list(tmp_path.glob("neurojam-*/decoder.safetensors")))
            until(lambda: not list(tmp_path.glob("neurojam-*/*.safetensors")))
            children = psutil.Process(parent.pid).children()
            assert len(children) == 6  # The files go as soon as the services have read them.
            parent.send_signal(signal.SIGHUP)
            said = parent.communicate(timeout=60)[1]
        finally:
            parent.kill()
    assert parent.returncode == 129
    assert "Stopped by SIGHUP" in said.splitlines()[-1] and "Traceback" not in said
    assert not list(tmp_path.glob("neurojam-*"))
    until(lambda: not alive(children), timeout=60)


def test_live_evaluation_refuses_bad_input_before_it_starts_anything(
    decoder, template_for, imagery, monkeypatch
):
    from neurojam.audit import evaluate_live, live

    monkeypatch.delattr(live, "launch")
    with pytest.raises(InputError, match="`speed` must be"):
        evaluate_live(decoder, imagery, speed=0)
    with pytest.raises(InputError, match="Cannot read the template"):
        evaluate_live(decoder, imagery, "absent.safetensors")


LAUNCHER = """
import signal, sys
from neurojam.audit.launcher import launch
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits none.
with launch(sys.argv[1], sys.argv[2:3], home=sys.argv[3], loop=True) as bench:
    print(flush=True)
    bench.wait()
"""


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_no_process_outlives_the_launcher(files, name):
    command = [sys.executable, "-c", LAUNCHER, *files[:2], files[0].with_name("home")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as parent:
        try:
            children = until(
                lambda: len(found := psutil.Process(parent.pid).children()) == 5 and found
            )
            if name == "SIGKILL":  # in full flow; the others come while the services start
                assert parent.stdout.readline()
                with_torch = {
                    child.cmdline()[4]
                    for child in children
                    if any("libtorch" in region.path for region in child.memory_maps())
                }
                assert with_torch - {"serve"} == {"decode"}
            parent.send_signal(signal.Signals[name])
            parent.wait(60)
        finally:
            parent.kill()
    until(lambda: not alive(children), timeout=60 if name == "SIGKILL" else 0)


def test_a_services_bad_input_reaches_the_launchers_caller(files, tmp_path):
    from neurojam.audit.launcher import launch

    before = set(psutil.Process().children())
    with (
        pytest.raises(InputError, match=r"^[^\n]*missing\.edf"),
        launch(files[0], [str(tmp_path / "missing.edf")], home=tmp_path),
    ):
        pass
    assert set(psutil.Process().children()) == before


def assert_refused(done, words):
    assert done.returncode == 2
    assert done.stderr.startswith("Error: ") and done.stderr.count("\n") == 1
    assert words in done.stderr


def test_a_port_in_use():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert_refused(neurojam("broker", "--port", taken.getsockname()[1]), "--port")


def test_bad_addresses():
    assert_refused(neurojam("jam", "--dashboard=127.0.0.1"), "--dashboard")
