"""From a victim to substitutes. The attacker gets its answers and its description, and no more."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Protocol, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray
from torch import nn

from ...core import InputError, Progress, find_name, silent
from ...core.eeg.provenance import Provenance
from ...core.images import ImageSpec, Pixels, read_image_spec
from ...core.storage import file_hash
from ...decoder import (
    MODELS,
    Decoder,
    DecoderSpec,
    ImageSubstitute,
    Network,
    choose_device,
    eeg_substitute,
)
from ...decoder.images import DEFAULT_NETWORK, NETWORKS, ImageClassifier
from ...jammer.substitute import (
    METHODS,
    EegQuerySpace,
    ImageQuerySpace,
    Oracle,
    Predict,
    QuerySpace,
    Substitute,
    extract,
)
from .settings import Extraction

PARADIGM_VALUES = "paradigm_values"  # Without this key, the paradigm must be installed here.


def describe(spec: DecoderSpec | ImageSpec) -> dict[str, Any]:
    """What an attacker knows of a victim, as JSON: nothing of its network, defence or training."""
    if isinstance(spec, ImageSpec):
        return {"kind": "images", "name": spec.name, "classes": spec.classes, "shape": spec.view}
    return {
        "kind": "eeg",
        "classes": spec.classes,
        "shape": (len(spec.ch_names), spec.n_times),
        "ch_names": spec.ch_names,
        "spread_uv": spec.spread_uv.tolist(),
        "preprocessing": spec.preprocessing.model_dump(),
        "scaling": spec.scaling,
        "paradigm": spec.paradigm.name,
        PARADIGM_VALUES: spec.paradigm.model_dump(),
        "event_map": dict(spec.event_map),
        "simulated": spec.simulated,
    }


def read_description(values: Mapping[str, Any]) -> DecoderSpec | ImageSpec:
    """The reverse of ``describe``."""
    if values["kind"] == "images":
        return read_image_spec(values)
    return DecoderSpec(
        model="unknown",
        paradigm=values.get(PARADIGM_VALUES, values["paradigm"]),
        ch_names=values["ch_names"],
        spread_uv=values["spread_uv"],
        preprocessing=values["preprocessing"],
        event_map=values["event_map"],
        classes=values["classes"],
        scaling=values["scaling"],
        trained_on=(Provenance("queries", "", 0, 0, bool(values["simulated"])),),
    )


class EegVictim(Protocol):
    @property
    def spec(self) -> DecoderSpec: ...
    def predict(self, inputs: NDArray[np.float32], /) -> ArrayLike: ...


class PictureVictim(Protocol):
    @property
    def spec(self) -> ImageSpec: ...
    def probabilities(self, views: Pixels, /) -> ArrayLike: ...


@dataclass(frozen=True)
class CheckpointDir:
    """Where a run keeps its queries and its progress, so that it can resume.

    Attributes:
        folder: It is made if need be.
        victim: Tells this victim from any other, as the identity from ``open_victim`` does.
        on_resume: Is told how many queries an earlier run has paid for, if any.
    """

    folder: Path
    victim: str
    on_resume: Callable[[int], None] = lambda n_queries: None


def _run(
    predict: Predict,
    space: QuerySpace,
    new_substitute: Callable[[], Substitute],
    counts: Sequence[int],
    how: Extraction,
    keep: CheckpointDir | None,
    progress: Progress,
) -> dict[int, tuple[nn.Module, dict[str, Any]]]:
    """Each count's network, and what its file says of how it was made."""
    if not counts or min(counts) < 0:
        raise InputError("Give at least one count of queries, and none below 0.")
    how = how.replace(method=find_name("method", how.method, METHODS))
    new_substitute()  # What is wrong with the network is found before any file is made.
    ledger = state = None
    if keep:
        name = file_hash(json.dumps([keep.victim, how.model_dump()]).encode())[:16]
        ledger, state = keep.folder / f"{name}.queries", keep.folder / f"{name}.state"
    oracle = Oracle(predict, space, max(counts), labels_only=how.labels_only, ledger=ledger)
    if keep and oracle.spent:
        keep.on_resume(oracle.spent)
    found = extract(oracle, new_substitute, counts, how.method, how.seed, state, progress)
    results = {}
    for count, checkpoint in found.items():
        network = new_substitute().network
        network.load_state_dict(checkpoint.weights)
        decided = np.bincount(oracle.paid(count)[1].argmax(1), minlength=space.n_classes)
        facts = {"query_agreement": checkpoint.agreement, "decided": decided.tolist()}
        results[count] = network, {**how.model_dump(), "queries": count, **facts}
    return results


def substitute_decoders(
    victim: EegVictim,
    counts: Sequence[int],
    how: Extraction | None = None,
    *,
    keep: CheckpointDir | None = None,
    device: str = "auto",
    progress: Progress = silent,
) -> dict[int, Decoder]:
    """Copy a decoder from its answers to made-up queries, with no EEG and no gradient.

    Args:
        victim: Any object with a ``spec``, and a ``predict`` from windows of shape
            (n, n_channels, n_times), in spreads, to probabilities or class numbers.
        counts: The numbers of queries. The largest is the budget. At 0 it is untrained.
        how: The method, the network, the kind of answer and the seed.
        keep: Where to keep the queries and the progress, so that the run can resume.
        device: auto, cpu, cuda or cuda:N.
        progress: Is told the share done and a note.

    Returns:
        An ordinary decoder for each count, all from one run. ``craft`` needs no recording for it.
    """
    how = how or Extraction()
    known = read_description(describe(victim.spec))
    assert isinstance(known, DecoderSpec)
    networks = [name for name, kind in MODELS.usable().items() if kind.is_network]
    model = find_name("model", how.model or MODELS.default, networks)
    spec = known.replace(model=model, seed=how.seed)
    space = EegQuerySpace(spec, standardised=spec.scaling == "zscore")
    new = partial(eeg_substitute, spec, choose_device(device))
    found = _run(victim.predict, space, new, counts, how.replace(model=model), keep, progress)
    assumed = {"cue_interval": spec.paradigm.cue_interval}
    return {
        count: Decoder(
            spec.replace(origin={"substitute": origin | assumed}), cast(Network, network).fold()
        )
        for count, (network, origin) in found.items()
    }


def substitute_classifiers(
    victim: PictureVictim,
    counts: Sequence[int],
    how: Extraction | None = None,
    *,
    keep: CheckpointDir | None = None,
    device: str = "auto",
    progress: Progress = silent,
) -> dict[int, ImageClassifier]:
    """Copy an image classifier from its answers to made-up queries, with no image and no gradient.

    Args:
        victim: Any object with a ``spec``, and a ``probabilities`` from 8-bit images of shape
            (n, height, width, channels) to probabilities or class numbers.
        counts: The numbers of queries. The largest is the budget. At 0 it is untrained.
        how: The method, the network, the kind of answer and the seed.
        keep: Where to keep the queries and the progress, so that the run can resume.
        device: auto, cpu, cuda or cuda:N.
        progress: Is told the share done and a note.

    Returns:
        An ordinary classifier for each count, all from one run.
    """
    how = how or Extraction()
    known = victim.spec
    model = find_name("model", how.model or DEFAULT_NETWORK, NETWORKS)
    spec = ImageSpec(f"{known.name}-substitute", known.classes, known.view, known.view)
    space = ImageQuerySpace(spec.view, len(spec.classes))
    new = partial(ImageSubstitute, model, spec.view, len(spec.classes), choose_device(device))
    found = _run(victim.probabilities, space, new, counts, how.replace(model=model), keep, progress)
    return {
        count: ImageClassifier(spec, model, network, {"substitute": origin})
        for count, (network, origin) in found.items()
    }
