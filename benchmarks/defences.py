"""Writes docs/results/defences.md: `python -m benchmarks.defences FOLDER PART...`.

`PARTS` names the parts. Trained models are kept in FOLDER. Each row is also printed as JSON.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from statistics import mean, median
from typing import Any

import numpy as np

from neurojam.audit import defences, evaluate
from neurojam.core import Recording, Template
from neurojam.decoder import AdversarialTraining, Decoder, images
from neurojam.decoder.defences.detector import MEMORY_S, Detector, calibrate
from neurojam.decoder.spec import Thresholds
from neurojam.jammer import DeepFool, Goal, Renderer, TemplateOptions, Tlm, craft_many, jittered
from neurojam.streamer import read_recording
from neurojam.streamer.images import read_images

from . import Row, defence_tables as tables
from .real_data import EEG, EVENTS, IMAGES, imagery_runs, p300_runs
from .tables import write_parts_in_folder

SEEDS = (0, 1, 2)
DEADLINE_S = 30
BRIEF: dict[str, Any] = {
    "settings": Tlm(batch_size=32, max_steps=100, check_every=50, patience=100),
    "n_restarts": 1,
    "n_rounds": 30,
}
Rows = Iterator[Row]
tlm = partial(craft_many, method="tlm")


def runs(subject: int, *numbers: int) -> list[Recording]:
    return [*map(read_recording, imagery_runs(subject, numbers))]


@dataclass(frozen=True)
class Subject:
    name: str
    number: int
    seen: list[Recording]
    unseen: list[Recording]
    targets: list[str]
    training: dict[str, Any]

    def decoder(self, folder: Path, seed: int, defence: str | None = None) -> Decoder:
        path = folder / f"{self.name}-{defence or 'eegnet'}-seed{seed}.safetensors"
        if not path.exists():
            fixed = AdversarialTraining(xi=0.2) if defence == "adversarial" else defence
            defences.train(self.seen, defence=fixed, seed=seed, **self.training).save(path)
        return Decoder.load(path)


def imagery(number: int) -> Subject:
    seen, unseen = runs(number, 6, 10), runs(number, 14)
    return Subject(f"S{number:03}", number, seen, unseen, [*EVENTS.values()], {"events": EVENTS})


def speller(number: int) -> Subject:
    seen, unseen = p300_runs(number)
    recordings = [read_recording(seen)], [read_recording(unseen)]
    return Subject(f"gtecS{number}", number, *recordings, ["target"], {"paradigm": "p300"})


def judged(folder: Path, subject: Subject, defence: str, seed: int) -> Row:
    hardened, plain = subject.decoder(folder, seed, defence), subject.decoder(folder, seed)
    # A peer layer makes each step dear, and falls long before the full effort is spent.
    effort = BRIEF if defence == "peers" else {}
    found = defences.attack_defence(
        hardened, plain, subject.seen, subject.unseen, targets=subject.targets, seed=seed, **effort
    )
    rates = defaultdict(list)
    for attempt in found.attempts + found.per_trial:
        rates[attempt.attack].append(round(attempt.rate, 3))
    goals = [Goal(target=name) for name in subject.targets]
    chosen = defaultdict(list)
    for name, decoder in ("auto", hardened), ("auto on the plain decoder", plain):
        for template in craft_many(decoder, subject.seen, goals, method="auto", seed=seed):
            attacked = evaluate(decoder, subject.unseen, template).to_json()["attacked"]
            rates[name].append(round(attacked["target_rate"], 3))
            chosen[name].append(template.origin["chosen"])
    row = found.model_dump() | {
        "subject": subject.number,
        "seed": seed,
        "rates": rates,
        "chosen": chosen,
    }
    del row["attempts"], row["per_trial"]
    return row | {"signs": [sign.name for sign in found.signs if sign.present]}


def on_imagery(folder: Path, defence: str, seeds: tuple[int, ...]) -> Rows:
    subjects = [imagery(1), imagery(42)]
    return (judged(folder, subject, defence, seed) for seed in seeds for subject in subjects)


def on_spellers(folder: Path, defence: str) -> Rows:
    return (judged(folder, subject, defence, 0) for subject in map(speller, (1, 2, 3)))


def locked(folder: Path) -> Rows:
    """Decoders hardened against `free` templates, under a timing that they never met."""
    for subject, defence in product((imagery(1), imagery(42)), (None, "adversarial")):
        goals = [Goal(target=name) for name in subject.targets]
        rates = []
        for seed in SEEDS:
            decoder = subject.decoder(folder, seed, defence)
            for template in tlm(
                decoder, subject.seen, goals, TemplateOptions(timing="locked"), seed=seed
            ):
                attacked = evaluate(decoder, subject.unseen, template).to_json()["attacked"]
                rates.append(attacked["target_rate"])
        yield {"subject": subject.number, "defence": defence, "target_rate": mean(rates)}


def budgets(folder: Path) -> Rows:
    """Fooling rates against the budget, under the paper's attack and under adaptive ones."""
    goals = [Goal(xi=xi) for xi in (0.025, 0.05, 0.1, 0.2)]
    settings = {"deepfool": DeepFool(max_passes=2, max_steps=10), "tlm": BRIEF["settings"]}
    for subject in imagery(1), imagery(42):
        plain, peers = subject.decoder(folder, 0), subject.decoder(folder, 0, "peers")
        exact = peers.adaptive_views(seed=0)["exact"]
        for name, attacked, method, judges in [
            ("deepfool", plain, "deepfool", {"plain": plain}),
            ("tlm", plain, "tlm", {"plain": plain, "peers": peers}),
            ("deepfool", exact, "deepfool", {"peers": peers}),
            ("bpda", peers, "tlm", {"peers": peers}),
        ]:
            templates = craft_many(attacked, subject.seen, goals, method=settings[method])
            for judged_by, decoder in judges.items():
                found = [evaluate(decoder, subject.unseen, each).to_json() for each in templates]
                yield {
                    "subject": subject.number,
                    "decoder": judged_by,
                    "attack": name,
                    "xi": [goal.xi for goal in goals],
                    "fooling_rate": [each["attacked"]["fooling_rate"] for each in found],
                    "spr_db": [each["budget"]["spr_db"] for each in found],
                }


def calibrated(folder: Path, subject: Subject, seed: int = 0) -> Decoder:
    decoder = subject.decoder(folder, seed)
    thresholds = calibrate(decoder.spec, subject.seen)
    return Decoder(decoder.spec.replace(thresholds=thresholds), decoder.classifier)


def seconds_to_alarm(
    decoder: Decoder, recording: Recording, template: Template, onset_s: int
) -> float | None:
    """The template is switched on in mid-stream, while the detector remembers clean signal."""
    sfreq = recording.sfreq
    onset = round(onset_s * sfreq)
    detector = Detector(decoder.spec, recording.ch_names, sfreq)
    renderer = Renderer(template, recording.ch_names, sfreq)
    stretch = recording.crop(onset - round(MEMORY_S * sfreq), onset + round(DEADLINE_S * sfreq))
    for chunk in stretch.chunks(round(sfreq)):
        jammed = chunk.start >= onset
        if any(each.raised for each in detector.push(renderer.push(chunk) if jammed else chunk)):
            return (chunk.stop - onset) / sfreq if jammed else None
    return None


def one_tone(template: Template) -> Template:
    """Only the strongest harmonic of a free template, which passes for a rhythm or a hum."""
    spectrum = np.fft.rfft(template.pattern)
    strongest = np.arange(spectrum.shape[1]) == 1 + abs(spectrum[:, 1:]).sum(0).argmax()
    tone = np.fft.irfft(np.exp(1j * np.angle(spectrum)) * strongest, template.pattern.shape[1])
    return replace(template, pattern=tone * template.xi / abs(tone).max())


def detection(folder: Path, subjects: list[Subject], seeds: tuple[int, ...], timing: Any) -> Rows:
    delays, rates = defaultdict(list), defaultdict(list)
    for subject, seed in product(subjects, seeds):
        decoder = calibrated(folder, subject, seed)
        (unseen,) = subject.unseen
        goals = [Goal(target=name) for name in subject.targets]
        for template in tlm(
            decoder, subject.seen, goals, TemplateOptions(timing=timing), seed=seed
        ):
            kinds = {timing: template}
            if (timing, seed) == ("free", 0):
                kinds |= {f"jitter {j}": jittered(template, j) for j in (0.02, 0.25)}
                kinds["one tone"] = one_tone(template)
            for kind, each in kinds.items():
                onsets = range(24, int(unseen.n_times / unseen.sfreq) - DEADLINE_S, 21)
                delays[kind] += [seconds_to_alarm(decoder, unseen, each, at) for at in onsets]
                attacked = evaluate(decoder, [unseen], each).to_json()["attacked"]
                rates[kind].append(attacked["target_rate"])
    for kind, found in delays.items():
        caught = [delay for delay in found if delay is not None]
        yield {
            "name": f"{decoder.spec.paradigm.name}, {kind}",
            "templates": len(rates[kind]),
            "caught": len(caught),
            "of": len(found),
            "median_s": median(caught) if caught else None,
            "max_s": max(caught, default=None),
            "target_rate": mean(rates[kind]),
        }


def devices() -> Rows:
    """Other amplifiers, with the least thresholds: no calibration at all."""
    for name, pattern in ("p300_muse", "*/*/*.csv.gz"), ("p300_bi2012", "*.fif"):
        recordings = [*map(read_recording, sorted((EEG / name).glob(pattern)))]
        decoder = defences.train(recordings[:1], paradigm="p300", max_steps=1)  # for its layout
        spec = decoder.spec.replace(thresholds=Thresholds())
        yield false_alarms(name, [(Decoder(spec, decoder.classifier), recordings)])


def false_alarms(name: str, pairs: list[tuple[Decoder, list[Recording]]]) -> Row:
    watches = [each for pair in pairs for each in defences.watch(*pair).recordings]
    readings = [reading for each in watches for reading in each.readings]
    return {
        "name": name,
        "false_alarms": sum(len(each.alarms_s) for each in watches),
        "minutes": sum(each.seconds for each in watches) / 60,
        "thresholds": [decoder.spec.thresholds.model_dump() for decoder, _ in pairs],
        "highest": [max(r.repeating for r in readings), max(r.locked for r in readings)],
    }


def clean(folder: Path) -> Rows:
    one, other = imagery(1), imagery(42)
    strangers = [run for number in (2, 3, 4) for run in runs(number, 4, 8, 12)]
    pairs = [
        (calibrated(folder, one), strangers + runs(42, 4, 8, 12, 14)),
        (calibrated(folder, other), runs(1, 4, 8, 12, 14)),
    ]
    yield false_alarms("clean imagery", pairs)
    spellers = [*map(speller, (1, 2, 3))]
    pairs = [(calibrated(folder, spellers[n - 1]), spellers[n].unseen) for n in range(3)]
    yield false_alarms("clean p300", pairs)
    yield from devices()


def detector(folder: Path) -> Rows:
    subjects, spellers = [imagery(1), imagery(42)], [*map(speller, (1, 2, 3))]
    yield from detection(folder, subjects, SEEDS, "free")
    yield from detection(folder, subjects, (0,), "locked")
    yield from detection(folder, subjects, (0,), "mini")
    yield from detection(folder, spellers, (0,), "locked")


def mnist(folder: Path) -> Rows:
    digits = read_images(IMAGES / "mnist")
    classifiers = []
    for model, epochs in ("pr-lenet", 1), ("lenet", 2):
        path = folder / f"mnist-{model}.safetensors"
        if not path.exists():
            images.train(digits, model=model, epochs=epochs).save(path)
        classifiers.append(images.ImageClassifier.load(path))
        yield {"name": model, **classifiers[-1].origin}
    sets = digits.train.take(slice(1000)), digits.test.take(slice(500))
    for point in defences.fooling_curve(
        classifiers[0], classifiers[1], *sets, n_deepfool=128, n_steps=40
    ):
        yield asdict(point) | {"signs": [sign.name for sign in point.signs if sign.present]}


PARTS = {
    "adversarial": (partial(on_imagery, defence="adversarial", seeds=SEEDS), tables.adversarial),
    "locked": (locked, tables.locked),
    "p300-adversarial": (partial(on_spellers, defence="adversarial"), tables.p300_adversarial),
    "mnist": (mnist, tables.mnist),
    "peers": (partial(on_imagery, defence="peers", seeds=(0,)), tables.peers),
    "budgets": (budgets, tables.budgets),
    "p300-peers": (partial(on_spellers, defence="peers"), tables.p300_peers),
    "clean": (clean, tables.false_alarms),
    "detector": (detector, tables.detector),
}


if __name__ == "__main__":
    write_parts_in_folder("defences", "defences", PARTS)
