"""Inspecting, crafting and training as every interface does them, with what each reports."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from pydantic import Field

from .. import decoder as decoders
from ..core import (
    InputError,
    Progress,
    Recording,
    Result,
    Settings,
    Summarised,
    Template,
    Unlisted,
    listing,
    silent,
)
from ..core.eeg.flicker import period_warnings
from ..core.eeg.quality import by_cause, check_amplitude, mostly_flat
from ..decoder import MODELS, Defence, Paradigm
from ..jammer import Goal, TemplateAttack, TemplateOptions, craft_many
from ..streamer import Recordings, as_recordings
from .evaluation import evaluate
from .twins import missing_data

if TYPE_CHECKING:
    from ..decoder import Decoder
else:
    Decoder = Any  # for pydantic; the class would load torch


_Pair = tuple[float, float] | str | None
_Mains = Annotated[float, Field(ge=50, le=60)]  # Hz


class Inspection(Summarised, Result):
    """A recording's facts. ``model_dump`` gives the JSON of ``neurojam inspect``.

    Attributes:
        recording: The recording.
        std_uv: Each channel's unfiltered standard deviation, in microvolts.
        warnings: Its reader's notes, then what the other commands would refuse or leave out.
    """

    recording: Unlisted[Recording]
    std_uv: list[float]
    warnings: list[str]

    def _about(self) -> dict[str, Any]:
        shown = ("sfreq", "n_times", "ch_names", "assumed", "simulated", "perturbed")
        facts = {name: getattr(self.recording, name) for name in shown}
        channels = [each._asdict() for each in self.recording.channels]
        return facts | {"channels": channels, "events": self.recording.event_counts()}

    def _facts(self) -> dict[str, object]:
        return {**self.recording._facts(), "warnings": " ".join(self.warnings) or None}


def inspect_recording(recording: Recording) -> Inspection:
    """Check a recording's amplitude, and look for flat channels and unusable samples.

    Args:
        recording: From ``neurojam.streamer.read_recording``.
    """
    std_uv = [float(np.nanstd(channel, dtype=np.float64)) for channel in recording.data]
    warnings = list(recording.notes)
    try:
        check_amplitude(recording.data, recording.sfreq, recording.name)
    except InputError as error:
        warnings.append(str(error))
    is_flat = mostly_flat(recording.data, recording.sfreq) | np.equal(std_uv, 0)
    if flat := np.array(recording.ch_names)[is_flat].tolist():
        warnings.append(f"Flat channels: {listing(flat)}.")
    if n_unusable := int(recording.unusable().sum()):
        warnings.append(
            f"{n_unusable} sample(s) are missing, marked as bad or at a break. No decision is "
            "taken on a window that touches one."
        )
    return Inspection(recording=recording, std_uv=std_uv, warnings=warnings)


class CraftingResult(Summarised, Result):
    """A new template. ``model_dump`` gives the JSON of ``neurojam craft`` and of a crafting job.

    Its figures are from the crafting trials, so they flatter it. They are None without a score.

    Attributes:
        template: The template.
        electrodes: Its channels, if some were chosen.
        crafting_rate: The target rate, or with no target the fooling rate.
        clean_target_rate: The target rate with nothing added. Its JSON also calls it `clean_rate`.
        crafting_bca: The balanced accuracy under the template.
        clean_bca: That with nothing added.
        attacker_score: For a template that spells: the share of characters that became the
            attacker's.
        warnings: What to know of the decoder, the template's period and the trials left out.
    """

    template: Unlisted[Template]
    electrodes: tuple[str, ...] | None
    crafting_rate: float | None = None
    clean_target_rate: float | None = None
    crafting_bca: float | None = None
    clean_bca: float | None = None
    attacker_score: float | None = None
    warnings: list[str]

    def _about(self) -> dict[str, Any]:
        template = self.template
        shown = ("method", "target", "timing", "inject", "xi", "max_uv")
        return {
            **{name: getattr(template, name) for name in shown},
            **{name: template.origin.get(name) for name in ("chosen", "tried", "simulated")},
            "shape": template.pattern.shape,
            "synthetic": template.origin.get("synthetic", False),
            "clean_rate": self.clean_target_rate,
        }

    def _facts(self) -> dict[str, object]:
        rate = self.crafting_rate
        return {**self.template._facts(), "rate on the crafting trials": rate and round(rate, 2)}


def craft_and_score(
    decoder: "Decoder",
    recordings: Recordings,
    goal: Goal,
    options: TemplateOptions | None = None,
    *,
    method: str | TemplateAttack | None = None,
    score: bool = True,
    seed: int = 0,
    progress: Progress = silent,
) -> CraftingResult:
    """Craft one template, and measure it on the trials that it was crafted on.

    Args:
        decoder: The decoder to attack, or a substitute of it.
        recordings: What to craft on: a path, an ``mne.io.Raw``, an ``mne.Epochs`` or a
            ``Recording``, alone or in a list. A substitute takes an empty list.
        goal: The target and the budget.
        options: The template's shape and timing.
        method: A name in ``ATTACKS``, or an attack with its settings. By default `auto`.
        score: Whether to measure it.
        seed: Makes the result repeatable.
        progress: Called with the share done and a note.
    """
    recordings = as_recordings(recordings)
    (template,) = craft_many(
        decoder, recordings, [goal], options, method=method, seed=seed, progress=progress
    )
    figures: dict[str, Any] = {}
    if score and recordings:
        evaluation = evaluate(decoder, recordings, template)
        measures = evaluation.measures()
        figures["crafting_rate"], figures["clean_target_rate"] = evaluation.rates()
        figures["crafting_bca"] = measures["attacked"]["bca"].value
        figures["clean_bca"] = measures["clean"]["bca"].value
        if evaluation.speller and template.speller:
            written = evaluation.speller.measures["attacked"]
            figures["attacker_score"] = written["attacker_score"].value
    electrodes = template.ch_names if options and options.electrodes else None
    warnings = decoder.spec.warnings() + period_warnings(decoder.spec, template)
    if left_out := template.origin.get("left_out"):
        count = sum(left_out.values())
        warnings.append(f"{count} trial(s) were left out of crafting: {by_cause(left_out)}.")
    return CraftingResult(template=template, electrodes=electrodes, warnings=warnings, **figures)


class TrainingOptions(Settings):
    """What to train. Each field is the keyword of ``neurojam.decoder.train`` with that name."""

    paradigm: str | Paradigm | None = None
    events: Mapping[str, str] | str | None = None
    band: _Pair = Field(default=None, description="The band-pass in Hz, if not the paradigm's.")
    mains: tuple[_Mains, ...] | _Mains | str | None = Field(
        default=None, description="The hum to reject: 50, 60 or none. By default both."
    )
    window: _Pair = Field(
        default=None, description="A trial, in seconds from its cue. By default the paradigm's."
    )
    layout: tuple[str, ...] | str | None = Field(
        default=None, description="A speller's rows of keys, with spaces between. By default 6 x 6."
    )
    frequencies: Mapping[str, float] | tuple[float, ...] | str | None = Field(
        default=None, description="For SSVEP: each class's hertz, if its name does not tell."
    )
    model: str = MODELS.default
    scaling: str = Field(
        default="fixed", description="Scale by the training data, each window, or the recent past."
    )
    defence: str | Defence | None = None
    max_steps: int | None = Field(default=None, ge=1, description="The most steps of each fit.")
    seed: int = 0


class DecoderResult(Summarised, Result):
    """A new decoder. ``model_dump`` gives the JSON of ``train``, ``import`` and a training job.

    Attributes:
        decoder: The decoder, trained or imported.
    """

    decoder: Unlisted["Decoder"]

    @property
    def warnings(self) -> list[str]:
        """What to know of it and of its detector before trusting them."""
        return self.decoder.spec.warnings() + self.decoder.spec.thresholds.warnings()

    @property
    def delay_s(self) -> float:
        """How long an imported decoder's zero-phase filter makes each decision wait."""
        return len(self.decoder.spec.preprocessing.taps) // 2 / self.decoder.spec.sfreq

    def _about(self) -> dict[str, Any]:
        decoder, spec = self.decoder, self.decoder.spec
        task = spec.paradigm if spec.validation else spec.preprocessing
        shown = ("model", "scaling", "defence", "defence_settings", "classes", "ch_names", "sfreq")
        return {
            **{name: getattr(spec, name) for name in (*shown, "validation", "simulated")},
            "model_title": decoder.title,
            "hardening": spec.origin.get("hardening"),
            "paradigm": spec.paradigm.name,
            "speller": spec.speller,
            "frequencies": spec.frequencies or None,
            "band": task.band,
            "rejected": spec.preprocessing.rejected,
            "window": task.window,
            "above_chance": spec.validation and spec.validation.above_chance,
            "check": spec.origin.get("check"),
            "detector": spec.thresholds,
            "device": str(decoder.device),
            "delay_s": self.delay_s,
            "has_gradient": decoder.has_gradient,
            "gradient_note": decoder.gradient_note,
            "holds_code": decoder.holds_code,
            "warnings": self.warnings,
        }

    def _facts(self) -> dict[str, object]:
        return self.decoder._facts()


def train_and_validate(
    recordings: Recordings,
    options: TrainingOptions,
    *,
    quick: bool = False,
    device: str = "auto",
    trust_code: bool = False,
    progress: Progress = silent,
) -> DecoderResult:
    """Train a decoder, with or without a defence, and cross-validate it.

    Args:
        recordings: A path, an ``mne.io.Raw``, an ``mne.Epochs`` or a ``Recording``, alone or in a
            list.
        options: What to train.
        quick: If the EEG is simulated, validate on the last quarter of the last recording instead.
            Such trials are plentiful, so one split does, in a quarter of the time.
        device: `auto`, `cpu`, `cuda` or `cuda:N`.
        trust_code: Whether to run the code that the options' ``model`` names.
        progress: Called with the share done and a note.
    """
    fitted, validation = as_recordings(recordings), []
    if quick and fitted and all(each.simulated for each in fitted):
        last = fitted.pop()
        split = last.start + 3 * last.n_times // 4
        fitted.append(last.crop(last.start, split))
        validation.append(last.crop(split, last.stop))
    decoder = decoders.train(
        fitted,
        validation=validation,
        **dict(options),
        device=device,
        trust_code=trust_code,
        progress=progress,
    )
    return DecoderResult(decoder=decoder)


def retrain(
    original: "Decoder",
    recordings: Recordings,
    changes: TrainingOptions,
    *,
    device: str = "auto",
    progress: Progress = silent,
) -> DecoderResult:
    """Train a decoder's twin, such as a hardened one, with ``train_and_validate(quick=True)``.

    Args:
        original: Gives the channels, model, paradigm, events, scaling and seed, but no defence.
        recordings: Those that it was trained on. Only the segments that it saw are used. If some
            are missing, the new decoder's warnings say so.
        changes: What is to differ. Only the fields that were given count.
        device: `auto`, `cpu`, `cuda` or `cuda:N`.
        progress: Called with the share done and a note.
    """
    spec = original.spec
    same = {name: getattr(spec, name) for name in ("model", "paradigm", "scaling", "seed")}
    given = {name: getattr(changes, name) for name in changes.model_fields_set}
    options = TrainingOptions(events=spec.event_map, **same).replace(**given)
    recordings = as_recordings(recordings)
    segments = training_data(original, recordings, joined=True)
    picked = [each.pick(spec.ch_names, needed_by="the decoder") for each in segments]
    made = train_and_validate(picked, options, quick=True, device=device, progress=progress)
    if not (missing := missing_data(spec, recordings)):
        return made
    note = (
        f"It has learned from less than the decoder that it was modelled on, which also had "
        f"{listing(missing)}. So it is no twin, and a comparison would be unfair to it. Name all "
        "the training recordings, whole."
    )
    new = made.decoder
    noted = new.spec.replace(notes=(*new.spec.notes, note))
    return DecoderResult(decoder=decoders.Decoder(noted, new.classifier, new.defence))


def training_data(
    decoder: "Decoder", recordings: Recordings, *, joined: bool = False
) -> list[Recording]:
    """The segments of some recordings that a decoder was trained or validated on, at its rate.

    Args:
        decoder: The decoder.
        recordings: One that it has not seen at all is refused, since it may be test data.
        joined: Whether a validation segment is joined to its neighbour again.
    """
    spec = decoder.spec
    segments = []
    groups = [spec.trained_on] if joined else [(each,) for each in spec.trained_on]
    for recording in as_recordings(recordings):
        spans = [span for group in groups for span in recording.used_by(group, by_name=False)]
        if not spans:
            raise InputError(
                f"The decoder was not trained on {recording.source.name}, so it may be test data. "
                "Give only its training recordings (for the dashboard, to `serve --craft-on`)."
            )
        segments += [recording.crop(*span).resampled(spec.sfreq) for span in dict.fromkeys(spans)]
    return segments
