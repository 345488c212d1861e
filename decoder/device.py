"""Choosing where the networks run. A GPU must first show that it computes what the CPU does."""

import copy
import logging
import warnings
from functools import cache

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from ..core import InputError, option
from ..core.adam import Adam
from ..core.device import device_name, gpu_memory
from .models import MODELS
from .models.network import Network

CPU = torch.device("cpu")
CHECKED_MODELS = ("eegnet", "shallow", "deep")
_N_WINDOWS, _N_CHANS, _N_TIMES, _N_CLASSES = 8, 4, 128, 2
_TOLERANCE = 0.01  # of a result's norm; rounding stays far below it, and a wrong kernel far above

log = logging.getLogger(__name__)


class UnusableDevice(InputError):
    """The device is absent, or fails the check."""

    def __init__(self, name: str, reason: str) -> None:
        super().__init__(
            f"Device {name} is not available: {reason}. Use {option('device', 'cpu')}, or install "
            "a CUDA build of torch that suits the card and its driver."
        )
        self.reason = reason

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return InputError, (str(self),)


def choose_device(name: str = "auto") -> torch.device:
    """The device with this name. A GPU is checked against the CPU, once in a process.

    Args:
        name: `cpu`, `cuda`, `cuda:N`, or `auto` for the first GPU if it passes and else the CPU.
    """
    # glibc keeps freed memory up to twice the largest block that it has unmapped, if that is under
    # 32 MiB. Without this block, which is never touched, a step may fault its tensors in anew.
    torch.empty(31 * 2**20, dtype=torch.uint8)
    name = device_name(name)
    if name == "auto":
        return _automatic()[0]
    return CPU if name == "cpu" else _checked_gpu(int(name.partition(":")[2] or 0))


def why_not_the_gpu() -> str | None:
    """Why `auto` takes the CPU although the machine has a GPU, if it does."""
    return _automatic()[1]


@cache
def _automatic() -> tuple[torch.device, str | None]:
    if _find_gpus() == (0, None):
        return CPU, None
    try:
        return _checked_gpu(0), None
    except UnusableDevice as error:
        log.warning("Using the CPU, since the GPU is not usable: %s.", error.reason)
        return CPU, error.reason


@cache  # Torch complains only once.
def _find_gpus() -> tuple[int, str | None]:
    """How many can be used, and torch's complaint if CUDA cannot start, as with an old driver."""
    with warnings.catch_warnings(record=True) as complaints:
        warnings.simplefilter("always")
        if torch.cuda.is_available():
            return torch.cuda.device_count(), None
    return 0, _first_line(complaints[0].message) if complaints else None


@cache
def _checked_gpu(index: int) -> torch.device:
    name, (count, complaint) = f"cuda:{index}", _find_gpus()
    if index >= count:
        found = f"only {count} GPU(s)" if count else "no CUDA GPU"
        raise UnusableDevice(name, complaint or f"torch {torch.__version__} finds {found}")
    # TF32 keeps three digits, which would make decisions depend on the batch and the device.
    torch.backends.cudnn.allow_tf32 = False
    if fault := find_fault(torch.device(name)):
        raise UnusableDevice(name, fault)
    return torch.device(name)


def find_fault(device: torch.device) -> str | None:
    """Run each small network's fast forms on a device and on the CPU, and say what goes wrong."""
    for name in CHECKED_MODELS:
        model = MODELS[name]
        try:
            with gpu_memory():
                found = _results(model, device)
        except Exception as error:  # A driver or a library may raise anything.
            return f"it cannot run {model.title} ({_first_line(error)})"
        for what, expected in _results(model, CPU).items():
            if not (found[what] - expected).norm() <= _TOLERANCE * expected.norm():  # or is NaN
                return f"it differs from the CPU in {model.title}'s {what}"
    return None


@torch.random.fork_rng([])
@torch.inference_mode(False)  # This turns autograd on, whoever asks.
def _results(model: type, device: torch.device) -> dict[str, Tensor]:
    """What training, deciding and crafting compute from fixed random inputs, on the CPU."""
    torch.default_generator.manual_seed(0)
    network: Network = model(_N_CHANS, _N_CLASSES, _N_TIMES)
    windows = torch.randn(_N_WINDOWS, _N_CHANS, _N_TIMES).to(device)
    network.remove_dropout()  # Each device would draw its own.
    network.to(device)
    index = torch.arange(_N_WINDOWS, device=device)
    labels, prepared = index % _N_CLASSES, network.prepare(windows)

    learner = copy.deepcopy(network)
    trainer, optimiser = learner.bind(prepared), Adam(learner.parameters())
    cross_entropy(trainer(index), labels).backward()
    slopes = [each.grad.flatten() for each in optimiser.weights if each.grad is not None]
    results = {"training gradient": torch.cat(slopes)}
    optimiser.step()
    results["logits after a step"] = trainer(index)

    network.bind(prepared).calibrate(index)
    classifier = network.fold()
    results["decisions"] = torch.from_numpy(classifier.predict(windows.numpy(force=True)))
    added = (0.1 * windows[:1, None]).requires_grad_()
    loss = cross_entropy(classifier.perturbed(windows)(index, added, None)[0], labels)
    (results["crafting gradient"],) = torch.autograd.grad(loss, added)
    return {what: each.detach().cpu() for what, each in results.items()}


def _first_line(error: object) -> str:
    """Torch's messages go on with advice for its own developers."""
    line = str(error).strip().partition("\n")[0].partition(" (Triggered internally")[0]
    return line.rstrip(". ") or type(error).__name__
