"""The one-pixel attack against torchattacks' and ART's, on the same weights and images.

All three have a population of 400 and 100 generations, and stop at the first label change. The
rivals get the network in the quicker of the two memory layouts.
"""

import copy
import time
from collections.abc import Callable, Iterator

import numpy as np
import torch
import torchattacks
from art.attacks.evasion import PixelAttack
from art.estimators.classification import PyTorchClassifier
from torch import Tensor, nn

from neurojam.audit.images import correctly_classified
from neurojam.core.images import ImageData
from neurojam.decoder.images import train
from neurojam.jammer.images import PixelSearch, one_pixel
from neurojam.streamer.images import read_images

from . import Row
from .cases import LAYOUTS
from .real_data import IMAGES, or_skip
from .timing import cpu_seconds, duration

N_IMAGES = 12


def _quickest_layout(network: nn.Module, images: Tensor) -> nn.Module:
    copies = [copy.deepcopy(network).to(memory_format=layout) for layout in LAYOUTS.values()]
    with torch.no_grad():
        return min(copies, key=lambda each: cpu_seconds(lambda: each(images), 0.3))


def _rivals(network: nn.Module, example: Tensor) -> dict[str, Callable[[Tensor], Tensor]]:
    network = _quickest_layout(network, example.repeat(128, 1, 1, 1))
    n_classes = network(example).shape[1]
    shape = example.shape[1:]
    theirs = torchattacks.OnePixel(network, pixels=1, steps=100, popsize=400)
    wrapped = PyTorchClassifier(
        network, nn.CrossEntropyLoss(), shape, n_classes, clip_values=(0, 1)
    )
    art = PixelAttack(wrapped, th=1, es=1, max_iter=100, verbose=False)
    return {
        "torchattacks": lambda image: theirs(image, network(image).argmax(1)),
        "ART": lambda image: torch.from_numpy(art.generate(image.numpy())).float(),
    }


def _compare(name: str, data: ImageData, epochs: int) -> Iterator[Row]:
    victim = train(data, epochs=epochs, device="cpu")
    search = PixelSearch(stop="label")
    pictures = correctly_classified(victim, data, N_IMAGES)
    tensors = (torch.from_numpy(np.stack(pictures)).permute(0, 3, 1, 2) / 255).contiguous()
    rivals = _rivals(victim.network, tensors[:1])
    seconds = dict.fromkeys(("ours", *rivals), 0.0)
    wins = dict.fromkeys(seconds, 0)
    np.random.seed(0)  # noqa: NPY002 (The rivals draw from it.)
    for picture, image in zip(pictures, tensors.split(1), strict=True):
        start = time.process_time()
        found = one_pixel(victim, picture, search=search)
        seconds["ours"] += time.process_time() - start
        wins["ours"] += found.success
        for rival, attack in rivals.items():
            start = time.process_time()
            attacked = attack(image)
            seconds[rival] += time.process_time() - start
            wins[rival] += int(victim.network(attacked).argmax()) != found.original
    fast = duration(seconds["ours"])
    for rival in rivals:
        successes = f"{wins['ours']} successes against {wins[rival]}"
        yield {
            "name": f"One-pixel attack, LeNet on {name}, against {rival}",
            "rival": rival,
            "ratio": seconds[rival] / seconds["ours"],
            "goal": 1.5,
            "valid": wins["ours"] >= wins[rival],
            "ours": f"{fast}, for {successes}",
            "detail": f"{fast} against {duration(seconds[rival])} for {N_IMAGES} images; "
            + successes,
        }


def run() -> Iterator[Row]:
    yield from _compare("digits", read_images("digits"), epochs=30)
    cifar = or_skip(IMAGES / "cifar10")
    yield from _compare("CIFAR-10", read_images(cifar), epochs=4)
