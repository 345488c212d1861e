"""The perturbations and the loss of adversarial training, for a user's own training loop."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from ...core import DEFAULT_XI, Inject, InputError
from ...core.eeg.template import check_xi
from ...core.eeg.victim import Examples
from ...jammer import TrainingAttack
from ..classifier import Stages, explained
from ..paradigms import Paradigm, as_paradigm
from ..pipeline.signals import robust_spread
from ..preprocessing import Preprocessing
from ..spec import DecoderSpec

_SPARSITY = (0.03, 0.06)  # the penalty's weight, without and with the attack
_MAX_BATCH = 2**16


def density_penalty(module: nn.Module, n_chans: int, *, attacked: bool = True) -> Tensor | float:
    """It grows with the ratio of L1 to L2 norm, over channels, of a network's spatial filters.

    A template bounded by xi moves a filter's output by up to xi times its L1 norm, so every
    channel that a filter can do without is one that the attacker loses. With no such filters, 0.
    """
    for layer in module.modules():
        if isinstance(layer, nn.Conv2d) and layer.kernel_size in [(n_chans, 1), (1, n_chans)]:
            sizes = layer.weight.flatten(2).norm(dim=1)
        elif isinstance(layer, nn.Conv1d) and layer.weight.shape[1] == n_chans:
            sizes = layer.weight.norm(dim=2)
        else:
            continue
        return _SPARSITY[attacked] * (sizes.sum(1) / sizes.norm(dim=1)).mean()
    return 0.0


class Adversary:
    """Attacks the batches of your own training loop, as ``--defence adversarial`` does ours.

    It keeps a template towards each class, which follows the network as that learns. So make one
    for each network, and call it once for each batch.

    Args:
        module: Maps windows (batch, n_chans, n_times) to logits (batch, n_classes).
        windows: The training windows, filtered and scaled as the module takes them, shape
            (n_windows, n_chans, n_times). They set each channel's spread.
        sfreq: Their rate, in Hz.
        xi: The budget, as a share of each channel's spread.
        band: The band-pass that they went through, in Hz. By default the paradigm's.
        paradigm: A name in ``PARADIGMS``, or a ``Paradigm``. For an evoked one, the templates lie
            on the window. For others they repeat on the stream, and pass through the band.
        seed: Makes its choices repeatable.
    """

    def __init__(
        self,
        module: nn.Module,
        windows: ArrayLike | Tensor,
        sfreq: float,
        *,
        xi: float = DEFAULT_XI,
        band: tuple[float, float] | None = None,
        paradigm: str | Paradigm = "mi",
        seed: int = 0,
    ) -> None:
        weight, windows = next(module.parameters()), torch.as_tensor(windows).detach()
        if windows.ndim != 3 or not len(windows):
            raise InputError(
                f"Give windows (n_windows, n_chans, n_times), not {list(windows.shape)}."
            )
        self._batch = windows[:0]
        self._module, self._shape = module, windows.shape[1:]
        way_out = "It must take (batch, n_chans, n_times), and give (batch, n_classes)."
        with explained("The module fails", way_out), torch.no_grad(), _evaluating(module):
            _, n_classes = module(windows[:2].to(weight)).shape

        task, classes = as_paradigm(paradigm), tuple(map(str, range(n_classes)))
        spread = robust_spread([windows.transpose(0, 1).flatten(1).numpy(force=True)])
        if not (spread > 0).all():
            raise InputError(
                f"Channel {np.argmin(spread > 0)} of the windows is flat. Leave it out."
            )
        self._spread = weight.new_tensor(spread[:, None])
        low, high = band or (task.band[0], min(task.band[1], sfreq / 2))
        spec = DecoderSpec(
            model="",
            paradigm=task.replace(timing="free", speller=None, frequencies=()),
            ch_names=tuple(f"E{row}" for row in range(len(spread))),
            spread_uv=np.ones_like(spread),
            preprocessing=Preprocessing(
                sfreq=sfreq,
                band=(low, high),
                order=task.order,
                decim=1,
                offset=0,
                n_times=self._shape[1],
            ),
            event_map={name: name for name in classes},
            classes=classes,
        )
        rows = np.arange(_MAX_BATCH)  # The attack asks for a window by its row in the batch.
        examples = Examples(
            logits=self._logits,
            clean_logits=lambda: module(self._batch * self._spread),
            device=weight.device,
            trial=rows,
            labels=rows,
            recording=rows,
            cue=rows,
        )
        inject: Inject = "epoch" if task.evoked else "stream"
        rng = np.random.default_rng(seed)
        self._attack = TrainingAttack(spec, examples, [], rng, xi=xi, inject=inject)

    @property
    def xi(self) -> float:
        """The budget. Set it between batches, to raise it gradually."""
        return self._attack.xi

    @xi.setter
    def xi(self, xi: float) -> None:
        self._attack.xi = check_xi(xi)

    def perturbations(self, windows: Tensor, labels: Tensor) -> Tensor:
        """What to add to a shuffled batch, in its shape and unit. An eighth of it stays clean.

        The module's weights, gradients, statistics and mode are left as they were.

        Args:
            windows: Shape (batch, n_chans, n_times), on the module's device.
            labels: Each window's class, from 0.
        """
        if windows.shape[1:] != self._shape or not len(windows) == len(labels) <= _MAX_BATCH:
            raise InputError(
                f"Give up to {_MAX_BATCH} windows of shape {list(self._shape)} with a label each, "
                f"not {list(windows.shape)} with {len(labels)}."
            )
        self._batch = windows.detach() / self._spread
        with _evaluating(self._module), torch.enable_grad():
            return self._spread * self._attack(np.arange(len(windows)), labels)

    def loss(self, windows: Tensor, labels: Tensor, weight: Tensor | None = None) -> Tensor:
        """The cross-entropy of the perturbed batch, and a penalty for dense spatial filters.

        Args:
            windows: As for ``perturbations``.
            labels: As for ``perturbations``.
            weight: Of each class, if some are rare.
        """
        logits = self._module(windows + self.perturbations(windows, labels))
        return cross_entropy(logits, labels, weight) + density_penalty(self._module, self._shape[0])

    def _logits(self, index: Tensor, delta: Tensor, which: Tensor | None = None) -> Tensor:
        stages = Stages(lambda windows: self._module(windows * self._spread))
        return stages.perturbed(self._batch)(index, delta, which)


@contextmanager
def _evaluating(module: nn.Module) -> Iterator[None]:
    modes = [(layer, layer.training) for layer in module.modules()]
    module.eval()
    try:
        yield
    finally:
        for layer, was_training in modes:
            layer.training = was_training
