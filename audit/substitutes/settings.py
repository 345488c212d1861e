"""What users choose of a substitute. This loads no torch."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from ...core import InputError, Settings
from ...core.images import is_hub_name
from ...core.storage import stored_kind

N_TEST_IMAGES = 300
TIMEOUT_S = 60.0  # for a URL's answer


class Extraction(Settings):
    """How a substitute is made. Kept queries serve only a run with the same values."""

    method: str = Field(
        default="replay", description="replay, dast as published, or random queries as a control."
    )
    model: str | None = Field(
        default=None, description="Its network. By default eegnet for EEG, and lenet for images."
    )
    labels_only: bool = Field(
        default=False, description="See the victim's decisions and no probabilities."
    )
    seed: int = Field(default=0, ge=0, description="Makes the result repeatable.")


def victim_kind(source: str) -> Literal["url", "decoder", "classifier"]:
    """What a user has named as the victim."""
    from ...streamer.images import BUNDLED  # It loads Pillow.

    if source.lower().startswith(("http://", "https://")):
        return "url"
    stored = stored_kind(source)
    if stored == "decoder":
        return "decoder"
    if source in BUNDLED or is_hub_name(source) or stored == "classifier" or Path(source).is_dir():
        return "classifier"
    raise InputError(
        f"{source} is {'not a model' if Path(source).exists() else 'not there'}. Name a file "
        "made by `train` or `image train`, a pretrained model, `digits`, `photos`, or a URL."
    )
