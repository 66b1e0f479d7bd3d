"""Simulations: the intervals cover the truth, and only units can narrow them."""

import numpy as np
import pytest

from napari_yoru_explain.studies.statistics import adjusted, between_groups, over_units

ROUNDS = 500


def animals(rng, count, mean=0.2, between=0.05, first=0):
    """Units differ far more than their frames do, and have 1 to 12 frames each."""
    return [
        (unit, level + noise)
        for unit, level in enumerate(rng.normal(mean, between, count).tolist(), first)
        for noise in rng.normal(0, 0.02, rng.integers(1, 13)).tolist()
    ]


def one_group(rng):
    return over_units(animals(rng, 4))


def two_groups(rng):
    return between_groups(animals(rng, 5, 0.5, 0.1), animals(rng, 9, 0.3, 0.03, first=5))


def two_days(rng):
    before = animals(rng, 6, between=0.3)
    changes = rng.normal(0.2, 0.05, 6)
    return between_groups([(unit, value + changes[unit]) for unit, value in before], before)


@pytest.mark.parametrize("experiment", [one_group, two_groups, two_days])
def test_intervals_cover_the_truth_95_times_in_100(experiment):
    rng = np.random.default_rng(0)
    found = [experiment(rng) for _ in range(ROUNDS)]
    assert 0.925 <= np.mean([one.low <= 0.2 <= one.high for one in found]) <= 0.975


def test_copying_a_units_frames_changes_no_interval():
    rng = np.random.default_rng(1)
    first, second = animals(rng, 5), animals(rng, 4, first=5)
    copied = first + 40 * [one for one in first if one[0] == 2]
    for once, often in (
        (over_units(first), over_units(copied)),
        (between_groups(first, second), between_groups(copied, 10 * second)),
    ):
        assert often.n_events > once.n_events
        assert often[4:] == pytest.approx(once[4:])
        assert (often.estimate, often.n_units) == pytest.approx(once[:2])


def test_too_few_units_get_no_interval_and_nothing_missing_is_zero():
    found = over_units([*[("a", 0.1), ("a", 0.3)] * 50, ("b", 0.6), ("b", None), ("c", None)])
    assert found[:3] == pytest.approx((0.4, 2, 101))
    assert (found.low, found.high, found.p_value, found.sign) == (None, None, None, 0)
    assert "too few units" in found.method
    assert over_units([("a", None)]).estimate is None
    assert over_units([(unit, 0.5) for unit in "abcd"]).low is None


def test_a_unit_in_both_groups_never_counts_twice():
    rng = np.random.default_rng(2)
    apart = between_groups(animals(rng, 6), animals(rng, 6, first=5))
    assert (apart.n_units, apart.method) == (10, "Welch's t over units, without the 1 in both")
    paired = between_groups(animals(rng, 5), animals(rng, 4))
    assert (paired.n_units, paired.method[:6]) == (4, "paired")


def test_only_the_tests_that_were_made_are_adjusted():
    assert adjusted([0.01, None, 0.04]) == [pytest.approx(0.02), None, pytest.approx(0.04)]
