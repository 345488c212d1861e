"""The peer regularisation layer of PeerNets (Svoboda et al. 2019, arXiv 1806.00088).

Each pixel's feature vector h is replaced by a weighted sum of its nearest vectors n, by cosine
distance, among all pixels of other examples, the peers. The weights are the softmax of
LeakyReLU(a(h, n)) for a dense layer a, as in graph attention. For EEG a pixel is a time step.

Shapes use B for examples, N for peers, P for the pixels of each and D for maps.
"""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag, leaky_relu, normalize

Gradient = Literal["exact", "identity", "soft"]
"""What a backward pass follows. The choice of neighbours has no gradient, so `exact` misleads an
attack. The other two stand in for it (BPDA, Athalye et al. 2018) and leave the output as it is."""

N_NEIGHBOURS = 10
_SOFTNESS = 0.05  # of cosine similarity
_AT_ONCE = 2**19  # similarities; more fall out of a CPU's cache
_FOLD = 8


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
