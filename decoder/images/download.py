"""Downloading a pretrained model from the hub, and giving up when the hub stalls. No torch.

The hub's client retries for many minutes, and cannot be interrupted. So it runs in a process of its
own, which is ended when no more bytes arrive.
"""

import os
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, suppress
from importlib.util import find_spec
from pathlib import Path

from ...core import InputError, Progress, silent
from ...core.extras import missing_extra
from ...core.workers import Worker

STALL_S = 60.0
STALL_VARIABLE = "HF_HUB_DOWNLOAD_TIMEOUT"  # The hub's own, which also replaces STALL_S.
_USUAL_FILES = ("config.json", "preprocessor_config.json", "model.safetensors")
_WANTED_FILES = ["*config.json", "model*.safetensors", "model.safetensors.index.json"]
_LOOK_EVERY_S = 0.25


def can_load_pretrained() -> bool:
    return find_spec("transformers") is not None


def require_transformers(name: str) -> None:
    if not can_load_pretrained():
        raise missing_extra("pretrained", f"The model {name}", "transformers is not installed")


def download_model(name: str, progress: Progress = silent) -> None:
    """Bring the model of this hub name into the hub's cache, unless it is there."""
    require_transformers(name)
    from huggingface_hub import try_to_load_from_cache

    if not all(isinstance(try_to_load_from_cache(name, file), str) for file in _USUAL_FILES):
        with closing(Worker()) as worker:
            worker.call(_download, name, progress=progress)


def _bytes_in(folder: Path) -> int:
    total = 0
    for path in folder.glob("*"):
        with suppress(OSError):  # A finished file is renamed.
            total += path.stat().st_size
    return total


def _failure(name: str, cause: str) -> InputError:
    return InputError(
        f"Cannot download the model {name}: {cause.rstrip('.')}. Check its name and the connection "
        "and try again, or choose `digits` or `photos`, which need no download. A folder with the "
        "model's files can also stand in for its name."
    )


def _download(name: str, progress: Progress) -> None:
    """In the process of its own, which the caller ends."""
    # Only plain HTTP in small chunks shows a slow connection as a file that grows.
    os.environ["HF_HUB_DISABLE_XET"] = os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
    from huggingface_hub import constants, snapshot_download

    constants.DOWNLOAD_CHUNK_SIZE = 2**16
    blobs = Path(constants.HF_HUB_CACHE, f"models--{name.replace('/', '--')}", "blobs")
    limit_s = float(os.environ.get(STALL_VARIABLE) or STALL_S)

    download = ThreadPoolExecutor(1).submit(snapshot_download, name, allow_patterns=_WANTED_FILES)
    n_bytes, last_byte = 0, time.monotonic()
    while wait([download], _LOOK_EVERY_S).not_done:
        if (now := _bytes_in(blobs)) != n_bytes:
            n_bytes, last_byte = now, time.monotonic()
        if time.monotonic() - last_byte > limit_s:
            raise _failure(name, f"the hub has sent nothing for {limit_s:g} s")
        progress(0, f"downloading {name}: {n_bytes / 1e6:.0f} MB so far")
    if error := download.exception():
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise _failure(name, cause or type(error).__name__)
