"""Adversarial Patch (Brown et al. 2017, arXiv 1712.09665).

The patch maximises the expected log probability of the target class over images, positions,
rotations, scales and lighting. Training, measuring and the page all lay it on with one warp.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import grid_sample

from ...core import InputError, Progress, silent
from ...core.adam import Adam
from ...core.device import gpu_memory
from ...core.images import ImageSpec, ImageVictim, Pixels, find_class
from ...core.images.patch import Patch
from ...core.images.pictures import fit_picture
from ...core.images.settings import DISGUISE_LIMIT, MAX_ANGLE, PatchTraining
from ...core.images.tensors import as_bytes, as_floats

MASKS = ("disc", "square")
_LUMA = (0.299, 0.587, 0.114)
_AT_ONCE = 16

Placements = NDArray[np.float64]
"""Shape (n, 4): the x, y, angle and area of a ``PatchPlacement`` in each row."""


def as_pixels(floats: Tensor) -> Pixels:
    return as_bytes(floats).contiguous().cpu().numpy()


def random_placements(
    rng: np.random.Generator,
    areas: Sequence[float] | NDArray[np.float64],
    cover: float,
    spec: ImageSpec,
    max_angle: float = MAX_ANGLE,
) -> Placements:
    """One for each area, anywhere that keeps the patch's upright square within the view."""
    height, width, _ = spec.view
    sides = np.sqrt(np.asarray(areas) * height * width / cover)
    room = np.maximum(1 - sides[:, None] / (width, height), 0)
    centres = 0.5 + room * rng.uniform(-0.5, 0.5, room.shape)
    angles = rng.uniform(-max_angle, max_angle, len(sides))
    return np.column_stack([centres, angles, areas])


def _grid(placements: Placements, cover: float, views: Tensor) -> Tensor:
    """Where each pixel of the views lies on the patch, (n, height, width, 2) from -1 to 1."""
    height, width = views.shape[2:]
    x, y, angle, area = views.new_tensor(placements).T
    half_side = (area * height * width / cover).sqrt() / 2
    cos, sin = angle.deg2rad().cos() / half_side, angle.deg2rad().sin() / half_side
    right = torch.arange(width, device=views.device) + 0.5 - width * x[:, None]
    down = torch.arange(height, device=views.device) + 0.5 - height * y[:, None]
    along_row = right[:, None, :, None] * torch.stack([cos, -sin], 1)[:, None, None]
    along_column = down[:, :, None, None] * torch.stack([sin, cos], 1)[:, None, None]
    return along_row + along_column


def paste(
    views: Tensor,
    colours: Tensor,
    mask: Tensor,
    placements: Placements,
    lighting: Tensor | None = None,
) -> Tensor:
    """view x (1 - mask) + patch x mask, with patch and mask warped alike, bilinearly.

    ``views`` is (n, channels, height, width), ``colours`` (channels, side, side) and ``mask``
    (1, side, side), all in [0, 1]. ``lighting`` is (2, n): a gain and an offset for the patch.
    """
    n_views, channels, height, width = views.shape
    if len(colours) > channels:
        colours = (colours * colours.new_tensor(_LUMA)[:, None, None]).sum(0, keepdim=True)
    # With the views stacked into one tall image, the patch is not copied for each.
    grid = _grid(placements, float(mask.mean()), views).view(1, n_views * height, width, 2)

    def warp(layers: Tensor) -> Tensor:
        warped = grid_sample(layers[None], grid, align_corners=False)
        return warped.view(len(layers), n_views, height, width).transpose(0, 1)

    painted, opacity = warp(colours * mask), warp(mask)
    behind = views * (1 - opacity)
    if lighting is None:
        return (behind + painted).clamp(0, 1)
    gain, offset = lighting[:, :, None, None, None]
    return behind.addcmul_(opacity, offset).addcmul(painted, gain).clamp(0, 1)


def apply_patch(patch: Patch, canvases: Pixels, placements: Placements, spec: ImageSpec) -> Pixels:
    """8-bit copies of the canvases (n, height, width, channels), each with the patch on it."""
    patched = np.array(canvases)
    views, colours, mask = spec.crop(patched), as_floats(patch.pixels), as_floats(patch.mask)
    for start in range(0, len(views), _AT_ONCE):
        batch = slice(start, start + _AT_ONCE)
        views[batch] = as_pixels(paste(as_floats(views[batch]), colours, mask, placements[batch]))
    return patched


def make_mask(shape: str | Pixels, side: int) -> Pixels:
    """The paper's soft disc, a square, or any opacity (height, width, 1), padded to a square."""
    if not isinstance(shape, str):
        scale = side / max(shape.shape[:2])
        height, width = (max(round(length * scale), 1) for length in shape.shape[:2])
        pads = [((side - length) // 2, (side - length + 1) // 2) for length in (height, width)]
        return np.pad(fit_picture(shape, (height, width, 1)), [*pads, (0, 0)])
    if shape not in MASKS:
        raise InputError(f"Unknown mask {shape!r}. Choose disc or square, or give a picture.")
    if shape == "square":
        return np.full((side, side, 1), 255, np.uint8)
    offsets = (np.arange(side) + 0.5) / side * 2 - 1
    radii = np.hypot(offsets[:, None, None], offsets[:, None])
    return np.rint(255 * (1 - np.minimum(radii, 1) ** 80)).astype(np.uint8)


def use_bfloat16(victim: ImageVictim) -> bool:
    """Half-width gradients double a large model's speed, on hardware that has them."""
    if not victim.spec.is_large:
        return False
    if victim.device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    # torch tells this only privately. A release that does not gets float32.
    return getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)()


def fingerprint(victim: ImageVictim) -> tuple[float, ...]:
    """A few logits of a fixed image. They tell models apart where names do not."""
    probe = np.resize(np.arange(251, dtype=np.uint8), (1, *victim.spec.view))
    with torch.inference_mode():
        return tuple(victim.logits(as_floats(probe, victim.device))[0, :8].tolist())


def trained_against(patch: Patch, victim: ImageVictim) -> bool:
    """Whether ``victim`` is one of the models that ``patch`` was trained against."""
    own = fingerprint(victim)
    return any(
        len(each) == len(own) and np.allclose(each, own, 1e-3, 1e-3) for each in patch.fingerprints
    )


class PatchTrainer:
    """A patch on its way through training."""

    def __init__(
        self,
        start: Patch,
        victims: Sequence[ImageVictim],
        images: Pixels,
        settings: PatchTraining,
        seed: int = 0,
    ) -> None:
        """``settings`` is complete. Its weight and its limit hold the patch near ``start``."""
        self._start, self._victims, self._images, self._settings = start, victims, images, settings
        self._targets = [start.target_in(victim.spec.classes) for victim in victims]
        self._rng = np.random.default_rng(seed)
        self._device = victims[0].device
        self._mask = as_floats(start.mask, self._device)
        self._reference = as_floats(start.pixels, self._device).contiguous()
        # A whole number of levels, so that the limit still holds after rounding to 8 bits.
        limit = 1 if settings.limit is None else settings.limit
        reach = math.floor(255 * limit + 1e-9) / 255
        self._bounds = (
            (self._reference - reach).clamp(min=0),
            (self._reference + reach).clamp(max=1),
        )
        self._colours = self._reference.clone().requires_grad_()
        self._optimiser = Adam([self._colours])
        self._rate = settings.learning_rate * min(1, 2 * reach)

    def _views(self, victim: ImageVictim) -> Tensor:
        """Random images, half of them mirrored if they are in colour."""
        assert self._settings.batch_size
        picked = self._images[self._rng.integers(len(self._images), size=self._settings.batch_size)]
        if picked.shape[1:] != victim.spec.canvas:
            picked = np.stack([victim.fit(image) for image in picked])
        if picked.shape[3] == 3:
            picked[::2] = picked[::2, :, ::-1]
        return as_floats(victim.spec.crop(picked), self._device)

    def step(self, number: int) -> float:
        """Take one step, and return the share of its batch that showed the target."""
        settings, rng = self._settings, self._rng
        turn = number % len(self._victims)
        victim, target = self._victims[turn], self._targets[turn]
        views = self._views(victim)
        assert settings.min_area and settings.max_area
        ratio = settings.max_area / settings.min_area
        areas = settings.min_area * ratio ** rng.random(len(views))
        places = random_placements(rng, areas, self._start.cover, victim.spec, settings.max_angle)
        gain, offset = settings.lighting * rng.uniform(-1, 1, (2, len(views)))
        lighting = views.new_tensor(np.stack([1 + gain, offset / 2]))
        patched = paste(views, self._colours, self._mask, places, lighting)
        with torch.autocast(self._device.type, torch.bfloat16, enabled=use_bfloat16(victim)):
            logits = victim.logits(patched).float()
        loss = -logits.log_softmax(1)[:, target].mean()
        if settings.weight:
            squares = (self._colours - self._reference).square().mean(0) * self._mask[0]
            loss = loss + settings.weight * squares.sum() / self._mask.sum()
        self._optimiser.zero_grad()
        loss.backward(inputs=[self._colours])
        fall = (1 + math.cos(math.pi * number / settings.steps)) / 2
        self._optimiser.lr = self._rate * fall
        self._optimiser.step()
        with torch.no_grad():
            self._colours.clamp_(*self._bounds)
        return float((logits.argmax(1) == target).float().mean())

    def patch(self) -> Patch:
        return replace(self._start, pixels=as_pixels(self._colours))


def train_patch(
    victims: Sequence[ImageVictim],
    images: Pixels,
    target: str,
    settings: PatchTraining | None = None,
    *,
    mask: str | Pixels = "disc",
    disguise: Pixels | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> Patch:
    """Train a patch that forces one class wherever it is stuck.

    Args:
        victims: One model, or an ensemble whose models take turns.
        images: To stick it on in training: 8-bit, shape (n, height, width, channels).
        target: The class to force, by name or number.
        settings: The steps, areas, angles and lighting, and how a disguise is held.
        mask: `disc`, `square`, or an 8-bit opacity of shape (height, width, 1).
        disguise: A picture that the patch starts from, and stays near.
        seed: Makes the result repeatable.
        progress: Is told the share done and a note.
    """
    spec = victims[0].spec
    settings = (settings or PatchTraining()).complete(spec)
    settings.check_disguise(disguise)
    index = find_class(target, spec.classes)
    assert settings.side
    shape = (settings.side, settings.side, max(victim.spec.view[2] for victim in victims))
    origin = {"models": [victim.spec.name for victim in victims], "seed": seed}
    origin |= settings.model_dump(exclude={"weight", "limit"})
    if disguise is None:
        pixels = np.full(shape, 128, np.uint8)
    else:
        pixels = fit_picture(disguise, shape)
        if settings.weight is None and settings.limit is None:
            settings = settings.model_copy(update={"limit": DISGUISE_LIMIT})
        origin |= {"disguise_weight": settings.weight, "disguise_limit": settings.limit}
    opacity = make_mask(mask, len(pixels))
    marks = tuple(map(fingerprint, victims))
    start = Patch(pixels, opacity, spec.classes[index], index, settings.max_angle, marks, origin)
    recent: list[float] = []
    with gpu_memory():
        trainer = PatchTrainer(start, victims, images, settings, seed)
        for number in range(settings.steps):
            recent = [*recent[-24:], trainer.step(number)]
            note = f"step {number + 1} of {settings.steps}, target rate {np.mean(recent):.2f}"
            progress((number + 1) / settings.steps, note)
    return trainer.patch()
