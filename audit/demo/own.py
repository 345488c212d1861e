"""The demo of the user's own decoder. Nothing slow is made before the page is up."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from ... import decoder as decoders
from ...core import Progress, Recording, listing
from ...core.storage import file_hash, read_file
from ...decoder import DecoderSpec
from ...jammer import craft
from ..twins import missing_data, why_no_training
from .assets import DemoAssets, Made, Stage, Title, kept_or_made, no_stage, template_files
from .checks import defences_for, warnings_on
from .goals import NOISE, first_goals
from .split import Part, Split, split_for


def prepare_own(
    path: Path,
    recordings: Sequence[Recording],
    home: Path,
    *,
    stream: str | None = None,
    device: str = "auto",
    trust_code: bool = False,
    stage: Stage = no_stage,
) -> DemoAssets:
    """Check a decoder on its recordings, split them, and make the noise to compare with.

    Args:
        path: The decoder's file.
        recordings: What to craft on and to replay.
        home: Its folder `demo` keeps the outcome.
        stream: The name of another program's stream, if that is decoded and nothing is replayed.
        device: `auto`, `cpu`, `cuda` or `cuda:N`.
        trust_code: Whether to run the code in the file.
        stage: Is entered with the title of each long step, and gives that step's ``progress``.
    """
    content = read_file(path, "decoder")
    DecoderSpec.from_bytes(content, source=str(path))  # A wrong file is refused at once.
    data = [(each.name, each.digest) for each in recordings]  # Its warnings name the files.
    key = [path.name, file_hash(content), data, stream, device, trust_code]
    make = partial(_check, path, content, recordings, stream is None, device, trust_code)
    return kept_or_made(home, key, make, stage)


def _check(
    path: Path,
    content: bytes,
    recordings: Sequence[Recording],
    replay: bool,
    device: str,
    trust_code: bool,
    progress: Progress,
) -> Made:
    progress(0.0, Title("Checking the decoder"))
    progress(0.0, "loading it")
    decoder = decoders.Decoder.from_bytes(content, device, source=str(path), trust_code=trust_code)
    spec, split = decoder.spec, Split([], [], [])
    if recordings:
        progress(0.5, "trying it on the recordings")
        for each in recordings:
            decoder.accept(each)
        split = split_for(spec, recordings, replay=replay)
    warnings = warnings_on(decoder, split.replayed)
    if split.replayed and not spec.trained_on:
        warnings.append(
            f"{path.name} does not say what it was trained on. If that includes the replayed "
            "data, no figure here holds."
        )
    goal, *_ = first_goals(spec).values()
    noise = craft(decoder, [], method=NOISE, xi=goal.xi)
    parts = {
        use: [Part.of(part, recordings, spec.sfreq) for part in own]
        for use, own in split._asdict().items()
    }
    facts: dict[str, object] = {
        "warnings": warnings,
        "defences": defences_for(spec),
        "parts": parts,
    }
    facts |= {"why_no_twin": _why_no_twin(spec, split), "holds_code": decoder.holds_code}
    progress(1.0, "")
    return Made(template_files({NOISE: noise}, content), facts)


def _why_no_twin(spec: DecoderSpec, split: Split) -> str | None:
    if reason := why_no_training("it", spec.model, has_data=bool(split.training)):
        return reason
    missing = missing_data(spec, split.training)
    return f"it was also trained on {listing(missing)}" if missing else None
