"""From recordings to a decoder. Whatever can be refused without torch is refused first."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, get_args

from ...core import InputError, Progress, find_name, silent
from ...core.device import device_name
from ...core.eeg.recording import check_no_copies, check_sources
from ...streamer import Recordings, as_recordings
from ..defences.base import DEFENCES, Defence
from ..models import MODELS
from ..own_code import OwnCode
from ..paradigms import Paradigm
from ..spec import Scaling
from .flickers import Frequencies
from .task import Events, choose_task

if TYPE_CHECKING:
    from ..decoder import Decoder


def train(
    recordings: Recordings,
    *,
    paradigm: str | Paradigm | None = None,
    events: Events | None = None,
    band: tuple[float, float] | str | None = None,
    mains: Sequence[float] | float | str | None = None,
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
) -> "Decoder":
    """Train a decoder on the cues of one or more recordings.

    Cross-validation finds the number of steps and tests the decoder against chance, and the
    classifier that is kept then learns from every trial.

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
        mains: The hertz of the mains hum to reject, in place of the paradigm's 50 and 60. With
            ``50`` the filter keeps 60 Hz, and with ``"none"`` it is the band-pass alone.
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
        max_steps: The most steps of each fit: a fold's, or the last one on all trials.
        trust_code: Whether to run the code that a text in ``model`` names.
        progress: Called with the share done and a note.

    Returns:
        The decoder. Read its ``spec.warnings()`` before trusting it.
    """
    if isinstance(model, str) and not OwnCode.named_by(model):
        MODELS.find(model)
    if isinstance(defence, str):
        DEFENCES.find(defence)
    device, scaled = device_name(device), find_name("scaling", scaling, get_args(Scaling))
    if max_steps is not None and max_steps < 1:
        raise InputError(f"Training takes at least one step, not {max_steps}.")
    fitted, held_out = as_recordings(recordings), as_recordings(validation)
    everything = [*fitted, *held_out]
    check_sources(everything if fitted else [])
    check_no_copies(everything)
    paradigm, event_map = choose_task(fitted, paradigm, events, band, window, layout, frequencies)
    if mains is not None:
        paradigm = paradigm.replace(mains=mains)

    from .fitting import fit_decoder

    return fit_decoder(
        fitted,
        held_out,
        paradigm,
        event_map,
        model=model,
        scaling=scaled,
        defence=defence,
        seed=seed,
        device=device,
        max_steps=max_steps,
        trust_code=trust_code,
        progress=progress,
    )
