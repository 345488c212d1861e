"""The peer regularisation layer of PeerNets (Svoboda et al. 2019, arXiv 1806.00088).

Each pixel's feature vector h is replaced by a weighted sum of its nearest vectors n, by cosine
distance, among all pixels of other examples, the peers. The weights are the softmax of
LeakyReLU(a(h, n)) for a dense layer a, as in graph attention. For EEG a pixel is a time step.

An EEG decoder has the layer before its output layer. Its file holds the peers as feature maps,
already drawn into graphs. So a decision involves no chance, and the same window gives the same
answer live and offline.

Shapes use B for examples, N for peers, P for the pixels of each and D for maps.
"""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import embedding_bag, leaky_relu, normalize

from ...core import InputError
from ...core.eeg.victim import Logits
from ..classifier import Classifier, by_template
from ..models.base import Arrays, Fit
from ..models.network import Network, NetworkClassifier, Trainer
from ..pipeline.trials import TrialSet
from ..spec import DecoderSpec

Gradient = Literal["exact", "identity", "soft"]
"""What a backward pass follows. The choice of neighbours has no gradient, so `exact` misleads an
attack. The other two stand in for it (BPDA, Athalye et al. 2018) and leave the output as it is."""

N_NEIGHBOURS = 10
_SOFTNESS = 0.05  # of cosine similarity
_AT_ONCE = 2**19  # similarities; more fall out of a CPU's cache
_FOLD = 8
N_GRAPHS = 5  # Monte Carlo runs
N_PEERS = 64  # in each graph
_MAX_STORED = 4096  # peers that a file may hold
_PREFIX = "peer_layer."


def top(values: Tensor, k: int) -> Tensor:
    """Where the ``k`` largest of each row are: (rows, k), in no order.

    They lie in the k columns with the largest maxima once a row is folded, and a maximum is far
    quicker than a selection.
    """
    width = values.shape[1] // _FOLD
    if values.shape[1] % _FOLD or width < 2 * k:
        return values.topk(k, sorted=False).indices
    columns = top(values.unflatten(1, (_FOLD, width)).amax(1), k)
    places = (columns[:, None] + width * torch.arange(_FOLD).to(columns)[:, None]).flatten(1)
    return places.gather(1, values.gather(1, places).topk(k, sorted=False).indices)


@torch.no_grad()
def nearest(pixels: Tensor, peers: Tensor, barred: Tensor | None) -> Tensor:
    """For pixels (B, P, D), their neighbours' places (B * P, k) among the flattened peers."""
    (n_peers, n_pixels, _), keys = peers.shape, normalize(peers, dim=2).flatten(0, 1).T
    at_once = _AT_ONCE if pixels.device.type == "cpu" else 2**26
    size = max(1, at_once // (pixels.shape[1] * keys.shape[1]))
    k, found = min(N_NEIGHBOURS, keys.shape[1]), []
    for first in range(0, len(pixels), size):
        similarity = pixels[first : first + size] @ keys  # A pixel's own length changes no rank.
        if barred is not None:
            example, peer = barred[first : first + size].nonzero().T
            similarity.unflatten(2, (n_peers, n_pixels))[example, :, peer] = -torch.inf
        found.append(top(similarity.flatten(0, 1), k))
    return torch.cat(found)


class PeerLayer(nn.Module):
    def __init__(self, n_maps: int) -> None:
        super().__init__()
        self.attention = nn.Linear(2 * n_maps, 1)

    def forward(
        self,
        pixels: Tensor,
        peers: Tensor,
        *,
        barred: Tensor | None = None,
        gradient: Gradient = "exact",
    ) -> Tensor:
        """Pixels (B, P, D) rebuilt from those of ``peers`` (N, P, D).

        ``barred`` (B, N) marks the peers that an example may not draw on.
        """
        if gradient != "exact" and pixels.requires_grad:
            stand_in = pixels if gradient == "identity" else _soft(pixels, peers)
            return self(pixels.detach(), peers, barred=barred) + (stand_in - stand_in.detach())
        places = nearest(pixels, peers, barred)
        own, others = pixels.flatten(0, 1), peers.flatten(0, 1)
        of_own, of_others = self.attention.weight.view(2, -1)
        scores = (others @ of_others).index_select(0, places.flatten()).view_as(places)
        weights = leaky_relu(scores + (own @ of_own + self.attention.bias)[:, None], 0.2).softmax(1)
        return embedding_bag(places, others, per_sample_weights=weights, mode="sum").view_as(pixels)

    def within(self, pixels: Tensor, groups: Tensor | None = None) -> Tensor:
        """Training: the batch is the graph. None draws on itself, or on its own group (B,).

        The gradient also passes straight through. Otherwise an example's loss would reach only its
        neighbours' features, and learning would take far longer.
        """
        groups = torch.arange(len(pixels), device=pixels.device) if groups is None else groups
        rebuilt = self(pixels, pixels, barred=groups[:, None] == groups)
        return rebuilt + (pixels - pixels.detach())


def _soft(pixels: Tensor, peers: Tensor) -> Tensor:
    """Attention over all the peers' pixels, in place of the hard choice."""
    others = peers.flatten(0, 1)
    heads = normalize(pixels, dim=2).flatten(0, 1), normalize(others, dim=1), others
    queries, keys, values = (each[None, None] for each in heads)
    mixed = nn.functional.scaled_dot_product_attention(queries, keys, values, scale=1 / _SOFTNESS)
    return mixed[0, 0].view_as(pixels)


def mean_over_graphs(logits: list[Tensor]) -> Tensor:
    """The logits (B, K) of the mean probability over Monte Carlo runs, each (B, K)."""
    return torch.stack(logits).log_softmax(2).logsumexp(0)


def _as_pixels(features: Tensor, n_maps: int) -> Tensor:
    """Flattened features (B, D * P) as (B, P, D)."""
    return features.unflatten(1, (n_maps, -1)).mT.contiguous()


@dataclass(eq=False)
class PeerClassifier(Classifier):
    """A headless ``backbone``, the layer, and the peers' features (n_graphs, N, P, D).

    By default its gradient treats the layer as the identity. The exact one is nearly zero, and
    crafting with it would make the decoder look far safer than it is. With ``redraw``, each call
    deals the peers anew (EOT).
    """

    backbone: NetworkClassifier
    layer: PeerLayer
    graphs: Tensor
    gradient: Gradient = "identity"
    redraw: np.random.Generator | None = None

    def __post_init__(self) -> None:
        self.device = self.graphs.device

    def _head(self, features: Tensor) -> Tensor:
        graphs = self.graphs
        if self.redraw:
            order = torch.from_numpy(self.redraw.permutation(graphs.shape[0] * graphs.shape[1]))
            graphs = graphs.flatten(0, 1)[order].view_as(graphs)
        pixels = _as_pixels(features, graphs.shape[3])
        rebuilt = (self.layer(pixels, peers, gradient=self.gradient) for peers in graphs)
        return mean_over_graphs([self.backbone.head(each.mT.flatten(1)) for each in rebuilt])

    @torch.no_grad()
    def __call__(self, windows: Tensor) -> Tensor:
        """Rounding may pick another neighbour than for a window alone."""
        return self._head(self.backbone(windows))

    def predict(self, windows: NDArray[np.float32]) -> NDArray[np.float32]:
        logits = np.full((len(windows), self.backbone.network.n_outputs), np.nan, np.float32)
        for row, window in enumerate(windows):
            if np.isfinite(window).all():  # NaN has neighbours too, and would be given a class.
                logits[row] = self(self.graphs.new_tensor(window)[None])[0].cpu().numpy()
        return logits

    def logits(self, windows: Tensor) -> Tensor:
        return self._head(self.backbone.logits(windows))

    def perturbed(self, windows: Tensor) -> Logits:
        backbone = self.backbone.perturbed(windows)
        return lambda index, delta, which=None: by_template(
            self._head, backbone(index, delta, which)
        )

    def arrays(self) -> dict[str, np.ndarray]:
        own = self.layer.state_dict(prefix=_PREFIX) | {"peers": self.graphs}
        return self.backbone.arrays() | {name: t.numpy(force=True) for name, t in own.items()}

    @classmethod
    def load(
        cls, model: type[Network], spec: DecoderSpec, arrays: Arrays, device: torch.device
    ) -> Self:
        rest = dict(arrays)
        names = "peers", f"{_PREFIX}attention.weight", f"{_PREFIX}attention.bias"
        graphs, weight, bias = (torch.tensor(rest.pop(name)).float() for name in names)
        network = model.restore(spec, rest).to(device)
        _, n_maps, n_steps = network.readout
        shapes = graphs.shape[2:], weight.shape, bias.shape
        expected = (n_steps, n_maps), (1, 2 * n_maps), (1,)
        if shapes != expected or not 0 < graphs.shape[:2].numel() <= _MAX_STORED:
            raise ValueError("its peers do not fit its network")
        with torch.device("meta"):
            layer = PeerLayer(n_maps)
        layer.attention.load_state_dict({"weight": weight, "bias": bias}, assign=True)
        return cls(network.fold(headless=True), layer.to(device), graphs.to(device))


@dataclass(eq=False)
class PeerFit(Fit):
    """Trains end to end, with each batch as the graph.

    Windows of one trial overlap, so they are not each other's peers. Dropout comes after the peer
    layer alone, since before it the masks would decide who is near.
    """

    trials: TrialSet

    def __post_init__(self) -> None:
        self._layer = PeerLayer(self.network.readout.n_maps).to(self.labels.device)
        self.schedule = self.schedule.replace(batch_size=max(self.schedule.batch_size, N_PEERS))
        super().__post_init__()
        self._dropout = nn.Dropout(self.network.remove_dropout())
        self._trial = torch.from_numpy(self.trials.trial).to(self.labels.device)
        # Rare classes are as frequent in the stored graphs as in a batch, while they last.
        orders = (self.rng.permutation(self._index.numpy(force=True)) for _ in range(N_GRAPHS))
        self._drawn = [list(dict.fromkeys(order))[:N_PEERS] for order in orders]

    @property
    def learned(self) -> nn.Module:
        return nn.ModuleList([self.network, self._layer])

    def _training_logits(self, batch: Tensor) -> Tensor:
        passed_layer = False

        def regularise(features: Tensor) -> Tensor:
            nonlocal passed_layer
            passed_layer = True
            rebuilt = self._layer.within(features.mT.contiguous(), self._trial[batch])
            return self._dropout(rebuilt.mT.flatten(1))

        with self.network.intercepted(regularise):
            logits = self._trainer(batch)
        if passed_layer:
            return logits
        if type(self._trainer) is Trainer:
            raise InputError(
                f"{self.network.title} does not call its output layer in training, so the peer "
                "layer cannot learn. Change its `forward` or its `readout`."
            )
        # A fast form may use that layer's weights without calling it, so plain autograd takes over.
        windows = torch.from_numpy(self.trials.windows).to(batch.device)
        self._trainer = Trainer(self.network, (windows,))
        return self._training_logits(batch)

    def classifier(self) -> Classifier:
        backbone, n_maps = self.network.fold(headless=True), self.network.readout.n_maps
        peers = (torch.from_numpy(self.trials.windows[row]) for row in self._drawn)
        graphs = [_as_pixels(backbone(each.to(backbone.device)), n_maps) for each in peers]
        return PeerClassifier(backbone, self._layer, torch.stack(graphs))
