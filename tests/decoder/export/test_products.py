"""The forms that are made of matrix products, against decompositions."""

import numpy as np
import pytest
import torch
from hypothesis import given, strategies as st

from neurojam.decoder import PARADIGMS, DecoderSpec, Preprocessing, spd
from neurojam.decoder.models.cca import FilterBankCca


def with_eigenvalues(values, seed=0):
    vectors, _ = np.linalg.qr(np.random.default_rng(seed).standard_normal((len(values),) * 2))
    return torch.tensor((vectors * values) @ vectors.T)


@given(st.integers(2, 16), st.floats(0, 9), st.floats(-14, 6), st.integers(0, 99))
def test_matrix_functions(size, decades, level, seed):
    values = 10 ** np.linspace(level, level - decades, size)
    matrix = with_eigenvalues(values, seed)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(spd, "is_exporting", lambda: True)
        logarithm, norm = spd.logm(matrix), spd.squared_log_norm(matrix)
        again = spd.expm(logarithm)
    torch.testing.assert_close(logarithm, with_eigenvalues(np.log(values), seed), atol=1e-5, rtol=0)
    assert norm.item() == pytest.approx(np.square(np.log(values)).sum(), rel=1e-5, abs=1e-5)
    torch.testing.assert_close(again / values[0], matrix / values[0], atol=1e-5, rtol=0)
    assert spd.top_eigenvalue_by_products(matrix).item() == pytest.approx(values[0], rel=1e-6)


@pytest.mark.parametrize("classes", [("13Hz", "17Hz", "21Hz", "rest"), ("8Hz", "8.2Hz")])
def test_filter_bank_cca(classes):
    spec = DecoderSpec(
        model="classical",
        paradigm="ssvep",
        ch_names=list("ABCDEF"),
        spread_uv=np.ones(6),
        preprocessing=Preprocessing.of(PARADIGMS["ssvep"], 128),
        event_map={name: name for name in classes},
        classes=classes,
    )
    cca = FilterBankCca(spec, 5.0, np.arange(len(classes)) / 10)
    windows = torch.randn(4, 6, spec.n_times, generator=torch.Generator().manual_seed(0))
    windows[1] -= windows[1].mean(0)  # It lacks rank.
    windows[2, 0] += 30 * torch.sin(2 * torch.pi * 13 * torch.arange(spec.n_times) / 128)
    windows[3] = 0
    torch.testing.assert_close(cca.by_products(spec.n_times)(windows), cca.logits(windows))
