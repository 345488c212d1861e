"""What the workers run on images."""

from dataclasses import asdict
from pathlib import Path

from ...audit import images
from ...core import Progress
from ...core.images import ImageVictim
from ...core.images.patch import Patch
from ...core.images.pictures import decode_mask, decode_picture, encode_png
from ...core.images.settings import N_TRIES, PatchPlacement, PatchTraining, PixelSearch
from ...streamer.images import BUNDLED, read_bundled, read_images
from ..errors import hiding_folders
from ..state.catalogue import N_EASY, ImageModel
from .loading import download, open_model
from .queue import Json, Made

PATCH_FILE = "patch.safetensors"
_TRIES_ON_PHOTOS = 20  # at each area of a curve, since large models are slow


def _made(outcome: "images.ImageOutcome") -> Made:
    return outcome.model_dump(), {"before.png": outcome.before.png, "after.png": outcome.after.png}


def _load(model: ImageModel, device: str, progress: Progress) -> ImageVictim:
    download(model, progress)
    progress(0, "loading the model")
    return open_model(model, device)


def easy_digits(model: ImageModel, device: str) -> list[bytes]:
    """The PNGs of the easy samples, for the digits model as it was trained here."""
    easiest = images.least_sure(open_model(model, device), read_bundled("digits").test, N_EASY)
    return [encode_png(image) for image in easiest.images]


def preview_image(
    model: ImageModel, device: str, place: PatchPlacement, image: bytes, patch: bytes | None = None
) -> tuple[Json, bytes]:
    """The prediction, and the PNG that it was made on."""
    victim, picture = open_model(model, device), decode_picture(image)
    facts: Json = {"model": model.id, "canvas": victim.spec.canvas, "view": victim.spec.view}
    if patch:
        outcome = images.try_patch(victim, picture, Patch.from_bytes(patch), place)
        prediction = outcome.after
        facts |= {"target": outcome.target, "success": outcome.success}
    else:
        prediction = images.classify_png(victim, victim.fit(picture))
        facts["classes"] = victim.spec.classes
    return prediction.model_dump() | facts, prediction.png


def attack_pixels(
    *,
    model: ImageModel,
    image: bytes,
    target: str | None,
    search: PixelSearch,
    control: bool,
    seed: int,
    device: str,
    progress: Progress,
) -> Made:
    victim, picture = _load(model, device, progress), decode_picture(image)
    outcome = images.try_pixels(
        victim, picture, target, search, control=control, seed=seed, progress=progress
    )
    return _made(outcome)


def stick_patch(
    *,
    models: list[ImageModel],
    image: bytes,
    place: PatchPlacement,
    target: str | None,
    training: PatchTraining,
    tries: int | None,
    seed: int,
    device: str,
    progress: Progress,
    patch: bytes | None = None,
    mask: bytes | str = "disc",
    disguise: bytes | None = None,
    control: bytes | None = None,
) -> Made:
    """Train a patch, or take the stored one. The user's picture is never trained on."""
    victim, *ensemble = (_load(model, device, progress) for model in models)
    picture = decode_picture(image)
    sticker = Patch.from_bytes(patch) if patch else None
    if tries is None and not patch:
        tries = _TRIES_ON_PHOTOS if victim.spec.is_large else N_TRIES
    curve = None
    if sticker is None or tries:
        data = models[0].data
        with hiding_folders(data):
            pictures = (read_bundled if data in BUNDLED else read_images)(data, victim.fit)
        found = images.audit_patch(
            [victim],
            pictures,
            sticker or target or images.default_target(victim, picture),
            training,
            ensemble=ensemble,
            mask=decode_mask(mask) if isinstance(mask, bytes) else mask,
            disguise=decode_picture(disguise) if disguise else None,
            control=("your photo", decode_picture(control)) if control else None,
            n_tries=tries if tries and len(pictures.test) else 0,
            seed=seed,
            progress=progress,
        )
        sticker = found.patch
        if found.curves:
            names = {"control_name": found.control, "data": Path(data).name}
            curve = asdict(found.curves[0]) | names
    result, files = _made(images.try_patch(victim, picture, sticker, place))
    files |= {PATCH_FILE: sticker.to_bytes(), "patch.png": sticker.to_png()}
    return result | {"curve": curve}, files
