"""The paired statistics, against values that were worked out in other ways."""

from dataclasses import astuple

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from scipy import stats

from neurojam.audit.results.paired import (
    cohens_dz,
    holm,
    mean_difference,
    signed_rank_p_value,
    subjects_needed,
)

SLEEP = [1.2, 2.4, 1.3, 1.3, 0.0, 1.0, 1.8, 0.8, 4.6, 1.4]  # Student's (1908) ten differences


def test_students_sleep_data():
    assert astuple(mean_difference(SLEEP)) == pytest.approx((1.58, 0.7001142, 2.4598858))
    assert signed_rank_p_value(SLEEP) == 2 / 2**9  # Nine differ, and all of them one way.
    assert cohens_dz(SLEEP).value == pytest.approx(1.58 / 1.2299955)


def test_ranks_worked_by_hand():
    # Of the 32 sign patterns, the negative ranks sum to at most 2 in three: {}, {1} and {2}.
    assert signed_rank_p_value([1, -2, 3, 4, 5]) == 2 * 3 / 32
    # The first two tie at rank 1.5, though not as floats. That leaves {}, and either of them.
    assert signed_rank_p_value([0.3 - 0.2, -0.1, 0.3, 0.4]) == 2 * 3 / 16
    assert signed_rank_p_value([0, 0]) == signed_rank_p_value([0.4]) == 1


@settings(max_examples=25, deadline=None)
@given(st.lists(st.integers(-4, 4).filter(bool), min_size=2, max_size=7))
def test_ties_are_counted_as_by_scipys_permutations(differences):
    expected = stats.wilcoxon(differences, method=stats.PermutationMethod()).pvalue
    assert signed_rank_p_value(differences) == pytest.approx(expected)


def test_many_subjects_get_scipys_exact_value():
    differences = np.random.default_rng(0).normal(0.4, 1, 40)
    expected = stats.wilcoxon(differences, method="exact").pvalue
    assert signed_rank_p_value(differences) == pytest.approx(expected)


@pytest.mark.parametrize("differences", [SLEEP, [0.1, -0.3, 0.05], [-3, -2, -4, -3, -1, -2]])
def test_the_effect_sizes_interval_inverts_the_noncentral_t(differences):
    found, n = cohens_dz(differences), len(differences)
    t = stats.ttest_1samp(differences, 0).statistic
    tails = [stats.nct.cdf(t, n - 1, end * n**0.5) for end in (found.low, found.high)]
    assert tails == pytest.approx([0.975, 0.025], abs=2e-4)


def test_an_effect_size_of_extreme_or_equal_differences():
    assert cohens_dz([0.5, 0.7 - 0.2]) is None
    for differences in ([0.5, 0.5001], [0.5] * 99 + [0.5001]):
        found = cohens_dz(differences)
        assert 0 < found.low < found.value < found.high


def test_holm_on_a_worked_example():
    # In rising order times 4, 3, 2 and 1: 0.02, 0.03, 0.06, and 0.04, which is raised to 0.06.
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert holm([0.6, 0.7]) == [1, 1]


@pytest.mark.parametrize("n_tests", [1, 2, 6, 7, 100])
def test_no_fewer_subjects_can_reach_significance(n_tests):
    needed = subjects_needed(n_tests)
    fewer, enough = (holm([signed_rank_p_value([1] * n)] * n_tests) for n in (needed - 1, needed))
    assert enough[0] <= 0.05 < fewer[0]


def test_false_findings_are_as_rare_as_stated():
    """Two equal decoders, on twelve subjects who differ widely and have 24 trials each."""
    rng = np.random.default_rng(0)
    skill = rng.uniform(0.4, 0.95, (400, 1, 12))
    first, second = rng.binomial(24, skill, (2, 400, 4, 12)) / 24
    p_values = np.array([list(map(signed_rank_p_value, study)) for study in first - second])
    assert 0.03 < np.mean(p_values <= 0.05) < 0.06
    assert np.mean(p_values.min(1) <= 0.05) > 0.1
    assert np.mean([min(holm(study)) <= 0.05 for study in p_values]) < 0.06
