"""From a task to a decoder: describe it, cut its trials, split them into folds, and fit."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from ...core import InputError, Progress, Recording, Registry, listing, option
from ...core.device import gpu_memory
from ...core.eeg.recording import without_bad
from ..decoder import USERS, Decoder, unregistered
from ..defences.base import DEFENCES, Defence
from ..defences.detector import calibrate
from ..device import choose_device
from ..models import MODELS
from ..models.base import Mask, Model, Training
from ..own.models import OwnModel
from ..own_code import OwnCode
from ..paradigms import Paradigm
from ..pipeline.signals import conform
from ..pipeline.trials import TrialSet
from ..spec import DecoderSpec
from .preparing import prepare

log = logging.getLogger(__name__)

N_FOLDS = 3
_PLENTY = 60  # validation trials of the rarest class that make further folds needless


def fit_decoder(
    fitted: Sequence[Recording],
    held_out: Sequence[Recording],
    paradigm: Paradigm,
    event_map: dict[str, str],
    *,
    model: Any,
    scaling: str,
    defence: str | Defence | None,
    seed: int,
    device: str,
    max_steps: int | None,
    trust_code: bool,
    progress: Progress,
) -> Decoder:
    """The work of ``train``, which describes the arguments and has checked them."""
    chosen = _model(model, trust_code)
    defence = None if defence is None else _defence(defence)
    where, everything = choose_device(device), [*fitted, *held_out]
    first = without_bad(fitted[0], everything)
    conformed = [conform(each, first.ch_names, first.sfreq) for each in [first, *everything[1:]]]
    spec, trials = prepare(
        conformed,
        len(fitted),
        paradigm,
        model="",
        event_map=event_map,
        classes=tuple(dict.fromkeys(event_map.values())),
        trained_on=tuple(recording.source for recording in everything),
        scaling=scaling,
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
