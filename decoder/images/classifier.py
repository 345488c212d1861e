"""A small image classifier: its training and its file."""

import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from ...core import InputError, Progress, find_name, silent
from ...core.adam import Adam
from ...core.device import gpu_memory
from ...core.images import ImageData, ImageSet, ImageSpec, Pixels, read_image_spec
from ...core.images.pictures import fit_picture
from ...core.images.tensors import as_floats
from ...core.storage import pack, read_file, unpack, write_atomically
from ..device import choose_device
from .networks import DEFAULT_NETWORK, MODELS, PEER_NETWORKS, build_network, fold
from .peernets import N_GRAPHS, N_PEERS, TRAINING_GRAPH, PeerNet

KIND = "classifier"
FORMAT_VERSION = 1
BATCH_SIZE = 64  # in training
LEARNING_RATE = 4e-3
WEIGHT_DECAY = 0.05
# Pixels in one batch. On a CPU the maps of a larger one fall out of the cache.
_BATCH_PIXELS = {"cpu": 2**16, "cuda": 2**22}
_MIN_BATCH = 4


def predict(
    logits: Callable[[Tensor], Tensor], images: Pixels, device: torch.device
) -> NDArray[np.float32]:
    """Probabilities (n, n_classes) of at least one image."""
    size = max(_BATCH_PIXELS[device.type] // (images.shape[1] * images.shape[2]), _MIN_BATCH)
    with torch.inference_mode(), gpu_memory():
        batches = (images[start : start + size] for start in range(0, len(images), size))
        scores = torch.cat([logits(as_floats(batch, device)) for batch in batches])
        return scores.softmax(1).cpu().numpy()


class ImageClassifier:
    """A small network from ``train`` or ``load``. Attacks see it as an ``ImageVictim``.

    Attributes:
        spec: Its name, its classes and the shape of its input.
        model: The name of its architecture.
        network: The textbook form, by which ``classify`` decides.
        folded: A frozen and quicker copy, through which it is attacked.
        origin: How it was trained, as JSON.
    """

    def __init__(
        self, spec: ImageSpec, model: str, network: nn.Module, origin: Mapping[str, Any]
    ) -> None:
        self.spec = spec
        self.model = model
        self.network = network.eval()
        self.origin = dict(origin)
        self.device = next(network.parameters()).device
        self.folded = fold(network)

    def fit(self, picture: Pixels) -> Pixels:
        return fit_picture(picture, self.spec.canvas)

    def logits(self, views: Tensor) -> Tensor:
        return self.folded(views)

    def probabilities(self, views: Pixels) -> NDArray[np.float32]:
        return predict(self.folded, views, self.device)

    def classify(self, pictures: Sequence[Pixels] | Pixels) -> NDArray[np.float32]:
        return predict(self.network, np.stack([self.fit(each) for each in pictures]), self.device)

    def to_bytes(self) -> bytes:
        weights = {name: value.cpu().numpy() for name, value in self.network.state_dict().items()}
        header = {"name": self.spec.name, "classes": self.spec.classes, "shape": self.spec.canvas}
        metadata = header | {"model": self.model, "origin": self.origin}
        return pack(KIND, FORMAT_VERSION, weights, metadata)

    @classmethod
    def from_bytes(
        cls, content: bytes, device: str = "auto", *, source: str = "The file"
    ) -> "ImageClassifier":
        where = choose_device(device)
        with unpack(content, KIND, FORMAT_VERSION, source=source) as (weights, metadata):
            spec, model = read_image_spec(metadata), metadata["model"]
            with torch.device("meta"):  # Nothing is allocated until the shapes have been checked.
                network = build_network(model, spec.view, len(spec.classes))
            _assign(network, weights)
            origin = dict(metadata["origin"])
        with gpu_memory():
            return cls(spec, model, network.to(where), origin)

    def save(self, path: str | Path) -> None:
        write_atomically(path, self.to_bytes())

    @classmethod
    def load(cls, path: str | Path, device: str = "auto") -> "ImageClassifier":
        return cls.from_bytes(read_file(path, KIND), device, source=str(path))


def _assign(network: nn.Module, weights: Mapping[str, NDArray]) -> None:
    if not all(np.isfinite(value).all() for value in weights.values()):
        raise InputError("its weights are not finite")
    types = {name: value.dtype for name, value in network.state_dict().items()}
    state = {name: torch.tensor(value, dtype=types[name]) for name, value in weights.items()}
    try:
        network.load_state_dict(state, assign=True)
    except RuntimeError as error:
        raise InputError("its weights do not fit its network") from error


def default_epochs(n_images: int, model: str) -> int:
    """30 passes, fewer over a large set, and at least 100 steps over a tiny one."""
    n_batches = max(n_images // BATCH_SIZE, 1)
    epochs = max(min(30, math.ceil(6000 / n_batches)), math.ceil(100 / n_batches))
    # A PeerNet's batches are a quarter of the size, so this gives it as many steps.
    return math.ceil(epochs / 4) if model in PEER_NETWORKS else epochs


def augment(images: Tensor, flip: bool) -> Tensor:
    """Shift images (n, height, width, channels) by up to a sixteenth, and mirror half of them."""
    n_images, height, width, _ = images.shape

    def shifted(side: int) -> Tensor:
        shifts = torch.randint(-(side // 16), side // 16 + 1, (n_images, 1))
        return (torch.arange(side) + shifts).clamp(0, side - 1)

    rows, columns = shifted(height), shifted(width)
    if flip:
        columns = torch.where(torch.rand(n_images, 1) < 0.5, columns.flip(1), columns)
    return images[torch.arange(n_images)[:, None, None], rows[:, :, None], columns[:, None]]


def fit(network: nn.Module, images: ImageSet, epochs: int, flip: bool, progress: Progress) -> None:
    """AdamW, with a rate that rises and falls linearly. It draws from torch's global generator."""
    device = next(network.parameters()).device
    pixels, labels = torch.from_numpy(images.images), torch.from_numpy(images.labels)
    size = TRAINING_GRAPH if isinstance(network, PeerNet) else BATCH_SIZE
    n_batches = max(len(images) // size, 1)
    optimiser = Adam(network.parameters(), weight_decay=WEIGHT_DECAY)
    n_steps = epochs * n_batches
    network.train()
    for epoch in range(epochs):
        for index, batch in enumerate(torch.randperm(len(images)).tensor_split(n_batches)):
            done = (epoch * n_batches + index + 0.5) / n_steps
            optimiser.lr = LEARNING_RATE * min(done / 0.2, (1 - done) / 0.8)
            logits = network(as_floats(augment(pixels[batch], flip), device))
            loss = cross_entropy(logits, labels[batch].to(device))
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            if index % 16 == 0:
                progress(done, f"epoch {epoch + 1} of {epochs}, loss {loss.item():.3f}")
    if isinstance(network, PeerNet):
        peers = torch.randperm(len(images))[torch.arange(N_GRAPHS * N_PEERS) % len(images)]
        network.store(as_floats(pixels[peers], device))


def train(
    data: ImageData,
    *,
    model: str = DEFAULT_NETWORK,
    epochs: int | None = None,
    flip: bool | None = None,
    seed: int = 0,
    device: str = "auto",
    progress: Progress = silent,
) -> ImageClassifier:
    """Train a small image classifier.

    Args:
        data: It learns from ``data.train``. ``data.test`` is only measured on, once, at the end.
        model: lenet, vgg, resnet, or the PeerNets pr-lenet and pr-resnet.
        epochs: By default 30, fewer over a large set, and more over a tiny one.
        flip: Also learn mirror images. By default only if they are in colour.
        seed: Makes the result repeatable.
        device: auto, cpu, cuda or cuda:N.
        progress: Is told the share done and a note.
    """
    if len(np.unique(data.train.labels)) < 2:
        raise InputError(
            f"{data.name} has images of fewer than two classes. Give labels, or a folder for each."
        )
    if not len(data.test):
        raise InputError(f"{data.name} leaves no image to test on. Give at least two of a class.")
    model = find_name("model", model, MODELS)
    where = choose_device(device)
    height, width, channels = data.train.images.shape[1:]
    shape = (height, width, channels)
    epochs = epochs or default_epochs(len(data.train), model)
    flip = channels == 3 if flip is None else flip
    with torch.random.fork_rng(devices=[]), gpu_memory():
        torch.manual_seed(seed)
        network = build_network(model, shape, len(data.classes))
        network.to(where, memory_format=torch.channels_last)  # type: ignore[call-overload]
        fit(network, data.train, epochs, flip, progress)
    name = Path(data.name).stem
    origin = {"data": name, "n_train": len(data.train), "epochs": epochs, "seed": seed}
    spec = ImageSpec(f"{name}-{model}", data.classes, shape, shape)
    classifier = ImageClassifier(spec, model, network, origin)
    right = classifier.classify(data.test.images).argmax(1) == data.test.labels
    classifier.origin |= {"n_test": len(data.test), "accuracy": float(right.mean())}
    return classifier
