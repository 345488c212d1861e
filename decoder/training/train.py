"""From recordings to a decoder: describe it, cut its trials, split them into folds, and fit."""

import logging
from collections.abc import Sequence
from typing import Any, get_args

import numpy as np
import torch

from ...core import InputError, Progress, Registry, find_name, listing, option, silent
from ...core.device import choose_device, gpu_memory
from ...core.eeg.recording import check_no_copies, check_sources
from ...streamer import Recordings, as_recordings
from ..decoder import USERS, Decoder, unregistered
from ..defences.base import DEFENCES, Defence
from ..defences.detector import calibrate
from ..models import MODELS
from ..models.base import Mask, Model, Training
from ..own.models import OwnModel
from ..own_code import OwnCode
from ..paradigms import Paradigm
from ..pipeline.signals import conform
from ..pipeline.trials import TrialSet
from ..spec import DecoderSpec, Scaling
from .flickers import Frequencies
from .preparing import prepare
from .task import Events, choose_task

log = logging.getLogger(__name__)

N_FOLDS = 3
_PLENTY = 60  # validation trials of the rarest class that make further folds needless


def train(
    recordings: Recordings,
    *,
    paradigm: str | Paradigm | None = None,
    events: Events | None = None,
    band: tuple[float, float] | str | None = None,
    window: tuple[float, float] | str | None = None,
    layout: Sequence[str] | str | None = None,
    frequencies: Frequencies | None = None,
    model: Any = MODELS.default,
    scaling: Scaling = "fixed",
    defence: str | Defence | None = None,
    validation: Recordings = (),
    seed: int = 0,
    device: str = "auto",
    max_steps: int | None = None,
    trust_code: bool = False,
    progress: Progress = silent,
) -> Decoder:
    """Train a decoder on the cues of one or more recordings.

    Cross-validation finds the number of steps and tests the decoder against chance, and a last
    classifier then learns from every trial.

    Args:
        recordings: Unfiltered EEG: a path, an ``mne.io.Raw``, an ``mne.Epochs`` or a ``Recording``,
            alone or in a list. The first sets the channels and the rate.
        paradigm: A name in ``PARADIGMS``, or a ``Paradigm``. By default it is a simulated source's
            own, `speller` or `ssvep` where the labels leave no doubt, or else `mi`, which is
            refused where the cues speak against it.
        events: The class of each event label or code, as in ``{"T1": "left", "T2": "right"}``, or a
            list of the labels that are classes. By default every label is one, which is refused
            where some look like none. For a speller it gives the tags of labels that have none, as
            in ``{"101": "target/row1"}``.
        band: The edges of the band-pass in Hz, in place of the paradigm's. Like
            ``window``, it may be text, as in ``"8,30"``.
        window: The start and the end of a trial's window in seconds from its cue, in place of the
            paradigm's. Its shifted copies for training reach no further than the paradigm's own
            do, and not past the usual time of the next cue.
        layout: A speller's rows of keys, as a list or with spaces between them. By default
            ``"ABCDEF GHIJKL MNOPQR STUVWX YZ1234 56789_"``.
        frequencies: For SSVEP, the hertz of each class, as a dict or in the classes' order. By
            default their names tell, as ``13Hz`` does. A class such as rest needs none.
        model: A name in ``MODELS``, or your own: a torch module, a class or a function that makes
            one from ``n_chans``, ``n_outputs`` and ``n_times``, or a scikit-learn pipeline. Text
            may name it, as ``file.py:name``, ``package.module:name`` or a pickle's path. What a
            module has learned so far is not used, unless it is frozen. A subclass of ``Network`` or
            ``Model`` also works, but its decoder can be saved only if it is registered.
        scaling: `fixed` divides each channel by its spread in the training data. `zscore` then
            standardises each window, and `moving` the recent past.
        defence: A name in ``DEFENCES``, or a defence with its settings, such as
            ``AdversarialTraining(xi=0.3)``. Only a registered one can be saved.
        validation: Recordings to stop and score on, in place of cross-validation. One classifier
            is then fitted, which does not learn from them.
        seed: Makes the result repeatable.
        device: `auto`, `cpu`, `cuda` or `cuda:N`.
        max_steps: The most steps that a network takes.
        trust_code: Whether to run the code that a text in ``model`` names.
        progress: Called with the share done and a note.

    Returns:
        The decoder. Read its ``spec.warnings()`` before trusting it.
    """
    chosen = _model(model, trust_code)
    defence = None if defence is None else _defence(defence)
    where = choose_device(device)
    if max_steps is not None and max_steps < 1:
        raise InputError(f"Training takes at least one step, not {max_steps}.")
    fitted, held_out = as_recordings(recordings), as_recordings(validation)
    everything = [*fitted, *held_out]
    check_sources(everything if fitted else [])
    check_no_copies(everything)
    paradigm, event_map = choose_task(fitted, paradigm, events, band, window, layout, frequencies)
    conformed = [conform(each, fitted[0].ch_names, fitted[0].sfreq) for each in everything]
    spec, trials = prepare(
        conformed,
        len(fitted),
        paradigm,
        model="",
        event_map=event_map,
        classes=tuple(dict.fromkeys(event_map.values())),
        trained_on=tuple(recording.source for recording in everything),
        scaling=find_name("scaling", scaling, get_args(Scaling)),
        seed=seed,
    )
    if isinstance(chosen, OwnModel):
        kind = chosen.kind(spec)
        notes = [*spec.notes, *chosen.notes]
        spec = spec.replace(model=kind.name, origin={"model": kind.title}, notes=notes)
    else:
        kind, spec = chosen, spec.replace(model=chosen.name)
    if defence:
        if not defence.suits(kind):
            raise InputError(
                f"The {defence.name} defence is for {defence.is_for}. Change {option('model')}."
            )
        spec = spec.replace(defence=defence.name, defence_settings=defence.model_dump(mode="json"))
    if missing := unregistered(spec):
        log.warning("This decoder cannot be saved, since %s is not registered.", missing)
    final = trials.recording < len(fitted)
    splits = [(final, ~final)] if held_out else folds(trials)
    _check_classes(spec, trials, splits)
    spec = spec.replace(thresholds=calibrate(spec, conformed))

    training = Training(spec, trials, conformed, splits, final, max_steps, where, progress)
    with gpu_memory(), torch.random.fork_rng([where] if where.type == "cuda" else []):
        torch.manual_seed(seed)
        classifier, check = defence.fit(kind, training) if defence else kind.fit(training)
    progress(1.0, f"balanced validation accuracy {check.bca:.2f}")
    spec = spec.replace(validation=check, origin=spec.origin | training.origin)
    return Decoder(spec, classifier, defence)


def _model(given: Any, trust_code: bool) -> type[Model] | OwnModel:
    if isinstance(given, str):
        is_own = OwnCode.named_by(given)
    else:
        is_own = not (isinstance(given, type) and issubclass(given, Model))
    return OwnModel(given, trust_code) if is_own else _class_in(MODELS, Model, given)


def _defence(given: Any) -> Defence:
    is_made = isinstance(given, Defence)
    kind = _class_in(DEFENCES, Defence, type(given) if is_made else given)
    return given if is_made else kind()


def _class_in(registry: Registry[Any], base: type, given: Any) -> Any:
    """The class with a name, or the class itself if no file could take it for another."""
    if isinstance(given, str):
        return registry[registry.find(given)]
    if not (isinstance(given, type) and issubclass(given, base) and hasattr(given, "name")):
        raise InputError(
            f"{option(registry.kind)} cannot be {given!r:.60}. Give one of {listing(registry)}, or "
            f"a subclass of {'Network' if base is Model else 'Defence'}."
        )
    if given.name in USERS or registry.get(given.name, given) is not given:
        raise InputError(f"Another {registry.kind} is called {given.name!r}. Change its `name`.")
    return given


def folds(trials: TrialSet) -> list[tuple[Mask, Mask]]:
    """Each class's trials in contiguous blocks. No fitted trial overlaps a validation one."""
    fold = np.empty(len(trials.labels), np.intp)
    for label in np.unique(trials.labels):
        members = np.flatnonzero(trials.labels == label)
        fold[members] = np.arange(len(members)) * N_FOLDS // len(members)
    splits = []
    for number in reversed(range(N_FOLDS)):
        splits.append((trials.apart_from(fold == number), fold == number))
        if np.bincount(trials.labels[fold >= number], minlength=2).min() >= _PLENTY:
            break
    return splits


def _check_classes(spec: DecoderSpec, trials: TrialSet, splits: list[tuple[Mask, Mask]]) -> None:
    counts = np.bincount(trials.labels, minlength=len(spec.classes))
    for label, name in enumerate(spec.classes):
        fitted = all((trials.labels[fit] == label).any() for fit, _ in splits)
        if counts[label] < N_FOLDS or not fitted:
            raise InputError(
                f"Class {name!r} has {counts[label]} usable trial(s), too few to train and "
                f"validate on: it needs at least {N_FOLDS} that do not overlap others. "
                f"Add recordings, or choose the classes with {option('events')}."
            )
    if not all(held_out.any() for _, held_out in splits):
        raise InputError("Every validation trial is an artefact. Validate on other recordings.")
