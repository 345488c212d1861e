"""Make a decoder's graph, check it, describe it and write it."""

import json
from importlib.metadata import version
from pathlib import Path

from ...core import InputError, Settings
from ...core.errors import in_the_way
from ...core.extras import needs_extra
from ...core.storage import write_atomically
from ...streamer import Recordings, as_recordings
from ..decoder import Decoder
from .checking import Agreement, Checker
from .front import Front

_PRODUCER = "neurojam"


class ExportedGraph(Settings):
    """How to feed an exported graph, and how its check went.

    The file's metadata holds all but ``checks`` and ``warnings``, each value as JSON.

    Attributes:
        input: The name of its input: unfiltered microvolts, float32 (batch, n_channels, n_times).
        output: The name of its output: logits, float32 (batch, n_classes).
        ch_names: The channels, in the order of the input.
        sfreq: The rate of the input, in Hz.
        n_times: The samples of one input.
        offset: The samples from a cue to the first of them.
        lead_in: Those of them that come before the decoder's window, to settle its filter.
        classes: In the order of the logits.
        events: The class of each event label.
        checks: How it agrees with the decoder on made-up signal, and then on each recording.
        warnings: What a user must know before trusting it.
    """

    input: str
    output: str
    ch_names: tuple[str, ...]
    sfreq: float
    n_times: int
    offset: int
    lead_in: int
    classes: tuple[str, ...]
    events: dict[str, str]
    checks: tuple[Agreement, ...] = ()
    warnings: tuple[str, ...] = ()


def export_onnx(
    decoder: Decoder, path: str | Path, recordings: Recordings = (), *, overwrite: bool = False
) -> ExportedGraph:
    """Write a decoder as one ONNX file, with its filter, decimation and scaling inside.

    ONNX Runtime must first give the decoder's answers. If it does not, nothing is written.

    Args:
        decoder: Any decoder whose steps ONNX can express.
        path: Where to. Its name ends in ``.onnx``.
        recordings: Some to check it on, besides made-up signal: a path, an ``mne.io.Raw``, an
            ``mne.Epochs`` or a ``Recording``, alone or in a list.
        overwrite: Whether a file that is there may be replaced.
    """
    path, spec = Path(path), decoder.spec
    if path.suffix.lower() != ".onnx":
        raise InputError(f"A decoder is exported as ONNX. End {path} in .onnx.")
    if path.exists() and not overwrite:
        raise in_the_way(path)
    front, given = Front(spec), as_recordings(recordings)
    accepted = [decoder.accept(each)[0].pick(spec.ch_names).blanked() for each in given]
    with needs_extra("onnx", "Exporting a decoder"):
        import onnx

        from . import forms, graphs
    if decoder.device.type != "cpu":
        decoder = Decoder.from_bytes(decoder.to_bytes(), "cpu", trust_code=True)

    form, shape = forms.exportable(decoder.classifier, spec), (len(spec.ch_names), front.n_times)
    model = graphs.to_onnx(
        lambda raw: front.logits(raw, form.logits), shape, len(spec.classes), form.finish
    )
    described = ExportedGraph(
        input=graphs.INPUT,
        output=graphs.OUTPUT,
        ch_names=spec.ch_names,
        sfreq=spec.sfreq,
        n_times=front.n_times,
        offset=front.offset,
        lead_in=front.lead_in,
        classes=spec.classes,
        events=spec.event_map,
    )
    facts = described.model_dump(exclude={"checks", "warnings"})
    onnx.helper.set_model_props(model, {key: json.dumps(value) for key, value in facts.items()})
    model.producer_name, model.producer_version = _PRODUCER, version("neurojam")
    content = model.SerializeToString()

    checker = Checker(decoder, form.expected, content, described.offset, described.n_times)
    checks = [checker.on_made_up_signal(), *map(checker.on_recording, accepted)]
    write_atomically(path, content)
    warnings = [*spec.warnings(), *(note for check in checks for note in check.warnings())]
    warnings += [
        f"{each.name} was resampled from {each.sfreq:g} Hz for the check. The graph does not "
        f"resample, so give it {spec.sfreq:g} Hz."
        for each, conformed in zip(given, accepted, strict=True)
        if each.sfreq != conformed.sfreq
    ]
    return described.replace(checks=checks, warnings=warnings)


def is_exported_graph(path: Path) -> bool:
    """Whether ``export_onnx`` made a file, so that it may be replaced."""
    with needs_extra("onnx", "Exporting a decoder"):
        import onnx
        from google.protobuf.message import DecodeError
    try:
        return onnx.load(path, "protobuf", load_external_data=False).producer_name == _PRODUCER
    except (OSError, DecodeError):
        return False
