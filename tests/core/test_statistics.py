import numpy as np
import pytest
from scipy import stats

from neurojam.core.statistics import balanced_accuracy, chance_p_value, wilson_interval


def test_balanced_accuracy_gives_each_class_the_same_weight():
    assert balanced_accuracy(list("aaab"), list("aaaa")) == 0.5
    assert balanced_accuracy(list("aabb"), list("acbb")) == 0.75


def test_for_two_classes_the_p_value_is_fishers():
    labels, decisions = list("a" * 8 + "b" * 12), list("aaaaaabb" + "aaabbbbbbbbb")
    exact = stats.fisher_exact([[6, 2], [3, 9]], alternative="greater").pvalue
    assert chance_p_value(labels, decisions) == pytest.approx(exact, abs=0.006)


def test_for_three_classes_the_p_value_is_that_of_real_shuffles():
    rng = np.random.default_rng(0)
    labels, decisions = rng.integers(3, size=30), rng.integers(4, size=30)
    shuffles = [balanced_accuracy(labels, rng.permutation(decisions)) for _ in range(3000)]
    expected = np.mean(np.array(shuffles) >= balanced_accuracy(labels, decisions) - 1e-12)
    assert chance_p_value(labels, decisions) == pytest.approx(expected, abs=0.03)


def test_always_answering_the_common_class_is_chance():
    assert chance_p_value(["a"] * 90 + ["b"] * 10, ["a"] * 100) == 1


@pytest.mark.parametrize("hits", [0, 4, 15])
def test_the_interval_is_wilsons(hits):
    expected = stats.binomtest(hits, 15).proportion_ci(method="wilson")
    assert wilson_interval(hits / 15, 15) == pytest.approx((expected.low, expected.high))
