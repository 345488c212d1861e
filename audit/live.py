"""Live evaluation: the recordings go through the real services, each in a process of its own."""

from collections.abc import Sequence, Sized
from itertools import groupby
from pathlib import Path

import httpx
import numpy as np

from ..core import InputError, Progress, Recording, Template, option, silent
from ..core.confine import check_confinable
from ..core.eeg.recording import pack_recording
from ..core.eeg.spelling import Characters, flash_scores
from ..core.eeg.template import with_text
from ..core.eeg.victim import target_class
from ..core.live.messages import Decision, Decisions
from ..core.live.mqtt import MqttClient
from ..core.measures import Trial
from ..core.scratch import scratch_folder
from ..core.storage import write_atomically
from ..decoder import Decoder, DecoderSpec
from ..jammer import Renderer
from ..streamer import Recordings, as_recordings
from ..streamer.service import check_speed
from .evaluation import cue_positions, evaluate
from .evaluation_result import Evaluation, LiveRun
from .launcher import Pipeline, launch

STALL_S = 60.0


def evaluate_live(
    decoder: Decoder | str | Path,
    recordings: Recordings,
    template: Template | str | Path | None = None,
    *,
    spell: str | None = None,
    speed: float = 10.0,
    seed: int = 0,
    device: str = "auto",
    trust_code: bool = False,
    network: bool = False,
    progress: Progress = silent,
) -> Evaluation:
    """Evaluate a decoder on a live stream, and check that it decides as it does offline.

    A broker and the four services start on this machine, and the recordings are replayed once over
    LSL. The jammer adds the template from the first sample on. No process and no file is left
    afterwards. It may be called from any thread or a notebook, and a script needs no
    ``__main__`` guard.

    Args:
        decoder: A decoder, or the path of its file. The decoder service runs a copy of it.
        recordings: Held-out recordings: a path, an ``mne.io.Raw``, an ``mne.Epochs`` or a
            ``Recording``, alone or in a list. They are replayed in order, at the decoder's rate.
        template: One that is added to the stream, or the path of its file. None adds nothing.
        spell: The attacker's text, for a speller's template. With none, the replay has the first
            of the texts that ``evaluate`` tries.
        speed: How many times faster than real time to replay, from 0.01 to 1000. Replay waits for
            a service that falls behind, so a high speed lengthens the delays and loses no sample.
        seed: Draws the noise baseline, which is measured offline.
        device: For a decoder that is given as a path: ``auto``, ``cpu``, ``cuda`` or ``cuda:N``.
        trust_code: For a decoder that is given as a path: whether to run the code in its file.
        network: Whether to go on where LSL's ports cannot be closed to other hosts, as on Windows.
            Elsewhere it changes nothing.
        progress: Called with the share of the samples that has been decoded, and a note.

    Returns:
        What ``evaluate`` gives, with the samples lost and the delays in ``live``. If a sample was
        lost or a decision differs from offline, it is not ``valid``, and holds the live decisions
        and neither a noise baseline nor a speller's text.

    Raises:
        InputError: The decoder, the recordings and the template do not fit together, or this
            machine has no liblsl, or it needs ``network``.
        RuntimeError: A service died. None is restarted, since the gap would spoil the result.
        TimeoutError: The services did not start in 2 minutes, or replay stood still for one.
    """
    check_speed(speed)
    check_confinable(network=network)
    if not isinstance(decoder, Decoder):
        decoder = Decoder.load(decoder, device, trust_code=trust_code)
    if template is not None and not isinstance(template, Template):
        template = Template.load(template)
    template = with_text(template, spell)
    originals = as_recordings(recordings)
    offline = evaluate(decoder, originals, template, seed=seed)
    replayed = [each.resampled(decoder.spec.sfreq) for each in originals]
    if template:  # What the jammer would refuse is refused before anything starts.
        Renderer(template, replayed[0].ch_names, replayed[0].sfreq, source=replayed[0].name)
    decisions, n_sent, n_decoded = _replay(decoder, replayed, template, speed, network, progress)
    if not decisions:
        raise InputError("The recordings are shorter than the decoder's window. Use longer ones.")

    on_trials = [each for each in decisions if each.kind == "trial" and each.label is not None]
    cues = list(map(cue_positions, originals, replayed))
    trials = [
        Trial(
            replayed[each.recording].name,
            cues[each.recording][each.cue or 0],
            str(each.label),
            each.clean,
            each.jammed if template else None,
        )
        for each in on_trials
    ]
    median, p99 = np.percentile([each.latency_ms for each in decisions], [50, 99]).tolist()
    is_same = trials == offline.trials and _spells_alike(decoder.spec, on_trials, offline)
    run = LiveRun(n_sent, n_sent - n_decoded, median, p99, is_same)
    flaws = _flaws(run)
    if not flaws:
        return offline.model_copy(update={"live": run})
    scores = {"clean": np.array([each.clean_probabilities for each in on_trials], np.float32)}
    if template:
        scores["attacked"] = np.array([each.jammed_probabilities for each in on_trials], np.float32)
    changes = {
        "live": run,
        "trials": trials,
        "scores": scores,
        "flashes": [each.flash for each in on_trials if each.flash],
        "speller": None,
        "noise_trials": [],  # Noise is only ever added offline, so it is no baseline for these.
        "warnings": [*offline.warnings, *flaws.values()],
        "invalid_because": (*offline.invalid_because, *flaws),
    }
    return offline.model_copy(update=changes)


def _spells_alike(spec: DecoderSpec, trials: Sequence[Decision], offline: Evaluation) -> bool:
    """Whether a speller wrote the same on both streams as it does offline."""
    if not spec.speller or not offline.speller:
        return True
    by_recording = [
        [each.flash for each in own if each.flash]
        for _, own in groupby(trials, key=lambda each: each.recording)
    ]
    characters = Characters.of(spec.speller, by_recording, spec.sfreq)
    both = [(each.clean_probabilities, each.jammed_probabilities) for each in trials]
    clean, jammed = characters.selections(flash_scores(both, target_class(spec)).T)[:, -1]
    written = offline.speller
    expected = written.clean, written.attacked or written.clean
    return (characters.text(clean), characters.text(jammed)) == expected


def _flaws(run: LiveRun) -> dict[str, str]:
    """A warning for each thing that went wrong, by its name in ``invalid_because``."""
    flaws = {}
    if run.samples_lost:
        flaws["samples_lost"] = (
            f"The live run lost {run.samples_lost} of {run.samples_sent} samples. Run it again "
            f"with a lower {option('speed')}."
        )
    if not run.same_as_offline:
        flaws["differs_from_offline"] = (
            "The live decisions are not those of the offline run. If no sample was lost, check "
            "that the decoder always gives the same answer to the same window."
        )
    return flaws


def _replay(
    decoder: Decoder,
    recordings: Sequence[Recording],
    template: Template | None,
    speed: float,
    network: bool,
    progress: Progress,
) -> tuple[list[Decision], int, int]:
    """The decisions of a bench of our own, in order, and the samples that it sent and decoded."""
    decisions: dict[Decision, None] = {}  # An ordered set: the broker may deliver one twice.

    def collect(message: Decisions) -> None:
        decisions.update(dict.fromkeys(message.decisions))

    progress(0.0, "starting the services")
    with scratch_folder() as folder:
        decoder.save(folder / "decoder.safetensors")
        sources = [str(folder / f"{number}.safetensors") for number in range(len(recordings))]
        for source, recording in zip(sources, recordings, strict=True):
            write_atomically(source, pack_recording(recording))
        with (
            launch(
                folder / "decoder.safetensors",
                sources,
                home=folder / "home",
                speed=speed,
                hold=True,
                network=network,
                device=str(decoder.device),
                trust_code=decoder.holds_code,  # It was trusted when it was loaded.
            ) as pipeline,
            MqttClient(pipeline.address, None, {Decisions: collect}),
        ):
            for file in folder.glob("*.safetensors"):  # The services have read them.
                file.unlink()
            swap_in(pipeline.url, template)
            _wait_for_end(pipeline, decisions, sum(each.n_times for each in recordings), progress)
            sent, decoded = (pipeline.statuses[name].samples for name in ("streamer", "decoder"))
    return sorted(decisions, key=lambda each: each.index), sent, decoded


def swap_in(url: str, template: Template | None) -> None:
    """Set the template through the dashboard, as a user would. Replay starts when it is in."""
    with httpx.Client(base_url=url, trust_env=False, timeout=STALL_S) as client:
        chosen = None
        if template:
            upload = {"file": ("template.safetensors", template.to_bytes())}
            chosen = _accepted(client.post("/api/templates", files=upload)).json()["id"]
        _accepted(client.put("/api/jammer", json={"template": chosen, "gain": 1.0}))


def _accepted(response: httpx.Response) -> httpx.Response:
    if response.status_code in (413, 422):
        raise InputError(str(response.json()["detail"]))
    if response.is_error:
        raise RuntimeError(f"The dashboard answered {response.status_code}: {response.text}")
    return response


def _wait_for_end(pipeline: Pipeline, decisions: Sized, n_times: int, progress: Progress) -> None:
    """Until the decoder has had the last sample, and all of its decisions are here."""
    statuses = pipeline.statuses
    decoded = 0

    def finished() -> bool:
        streamer, decoder = statuses["streamer"], statuses["decoder"]
        return (
            streamer.state == "finished"
            and decoder.next_index >= streamer.next_index
            and len(decisions) >= decoder.decisions
        )

    def moved() -> bool:
        return statuses["decoder"].samples > decoded or finished()

    while not finished():
        pipeline.wait(moved, timeout=STALL_S)
        decoded = statuses["decoder"].samples
        progress(decoded / n_times, f"{len(decisions)} decisions")
