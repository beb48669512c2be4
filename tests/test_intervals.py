"""Intervals and paired tests, against theory, SciPy and simulated ground."""

import numpy as np
import pandas as pd
import pytest
from scipy import ndimage, stats

from landsat_bench.domain.labels import Labelling
from landsat_bench.domain.squares import ENOUGH, METRES_PER_DEGREE, Squares
from landsat_bench.probes.held_out import HeldOut
from landsat_bench.probes.intervals import every_pair, holm, paired

KM = 1000 / METRES_PER_DEGREE


def held_out(count, km=None, locations=None, truth=None, block_km=None):
    """`km` are places east and north of a point on the equator. Every label is `a` by default."""
    lon, lat = np.full((2, count), np.nan) if km is None else np.transpose(km) * KM
    locations = np.arange(count) if locations is None else locations
    units = pd.DataFrame({"id": range(count), "location": locations, "lon": lon, "lat": lat})
    truth = np.ones(count, bool) if truth is None else truth
    labelling = Labelling(classes=["a", "b"], task_name="classification", block_km=block_km)
    return HeldOut(units, np.c_[truth, ~truth], labelling)


def estimate(split, is_right, metric="oa", draws=1000):
    says_a = is_right == split.truth[:, 0]
    return split.estimates(split.metrics(np.c_[says_a, ~says_a] * 1.0), [metric], draws, 0)[0]


def test_without_places_locations_are_drawn():
    right = np.arange(400) < 300

    def width(repeats, locations):
        split = held_out(400 * repeats, locations=locations)
        return np.ptp(estimate(split, right.repeat(repeats), draws=4000).interval())

    assert width(1, None) == pytest.approx(2 * 1.96 * (0.75 * 0.25 / 400) ** 0.5, rel=0.07)
    assert width(9, np.arange(400).repeat(9)) == pytest.approx(width(1, None))
    assert width(9, None) == pytest.approx(width(1, None) / 3, rel=0.1)


def test_a_paired_test_sees_a_gain_that_overlapping_intervals_hide():
    better, worse = (estimate(held_out(1000), np.arange(1000) < right) for right in (715, 700))
    assert better.interval()[0] < worse.value
    test = paired(better, worse)
    assert test["difference"] == pytest.approx(0.015)
    assert (test["ci_low"], test["ci_high"]) == pytest.approx((0.008, 0.023), abs=0.0015)
    assert test["p"] < 0.01
    assert paired(better, better)["p"] == 1


@pytest.mark.parametrize("squares", [3, 6, 30])
def test_on_equal_squares_it_is_students_paired_test(squares):
    random, square = np.random.default_rng(squares), np.arange(squares).repeat(40)
    split = held_out(len(square), np.c_[10 * square + 5, np.full(len(square), 5)], block_km=10)
    first, second = (
        random.random((2, len(square))) < random.uniform(0.6, 0.9, (2, squares))[:, square]
    )
    ours = paired(estimate(split, first, draws=20_000), estimate(split, second, draws=20_000))
    theirs = stats.ttest_rel(
        *(right.reshape(squares, -1).mean(axis=1) for right in (first, second))
    )
    assert (split.squares.count, split.squares.km) == (squares, 10)
    assert ours["p"] == pytest.approx(theirs.pvalue, rel=0.05)
    assert (ours["ci_low"], ours["ci_high"]) == pytest.approx(
        theirs.confidence_interval(), abs=0.01
    )


def smooth_noise(random, km):
    """For places within 64 km: unit variance, half of it shared over about 4 km."""
    field = ndimage.gaussian_filter(random.standard_normal((128, 128)), 2, mode="wrap")
    shared = field[tuple((2 * km).astype(int).T)] * 2 * 2 * np.sqrt(np.pi)
    return (shared + random.standard_normal(len(km))) / np.sqrt(2)


@pytest.mark.parametrize("block_km", [None, 25])
def test_intervals_cover_95_percent_where_errors_cluster_on_the_ground(block_km):
    """Two models are right on 80 and 75% of all ground. Half of the labels are each class."""
    random, covered = np.random.default_rng(0), []
    for _ in range(500):
        km = random.uniform(0, 64, (1500, 2))
        truth = random.random(1500) < 0.5
        split = held_out(1500, km + random.uniform(0, 500, 2), truth=truth, block_km=block_km)
        first, second = (smooth_noise(random, km) < stats.norm.ppf(share) for share in (0.8, 0.75))
        one, other = (estimate(split, right, draws=32) for right in (first, second))
        lead = paired(one, other)
        (low, high), (f1_low, f1_high) = (
            one.interval(),
            estimate(split, first, "f1_macro", 32).interval(),
        )
        chip_by_chip = abs(first.mean() - 0.8) <= 1.96 * stats.sem(first * 1.0)
        covered.append(
            (
                low <= 0.8 <= high,
                f1_low <= 0.8 <= f1_high,
                lead["ci_low"] <= 0.05 <= lead["ci_high"],
                chip_by_chip,
            )
        )
    *ours, independent = np.mean(covered, axis=0)
    assert ours == pytest.approx([0.95] * 3, abs=0.025)
    assert independent < 0.85


def test_twenty_equal_models_seldom_get_a_winner():
    random, raw, adjusted = np.random.default_rng(0), [], []
    for _ in range(60):
        km = random.uniform(0, 64, (600, 2))
        split = held_out(600, km)
        pairs = every_pair(
            {f"{n}": estimate(split, smooth_noise(random, km) < 0.8, draws=32) for n in range(20)}
        )
        assert len(pairs) == 190
        assert (pairs["difference"] >= 0).all()
        raw.append((pairs["p"] < 0.05).any())
        adjusted.append((pairs["p_adjusted"] < 0.05).any())
    assert np.mean(adjusted) <= 0.1 < 0.7 < np.mean(raw)


def test_a_real_lead_survives_the_correction_for_fifty_models():
    random = np.random.default_rng(0)
    split = held_out(4000, random.uniform(0, 64, (4000, 2)))
    shares = {"winner": 0.9} | {f"{n}": 0.75 for n in range(50)}
    pairs = every_pair(
        {name: estimate(split, random.random(4000) < share) for name, share in shares.items()}
    )
    assert pairs["p_adjusted"][pairs["first"] == "winner"].max() < 0.05


def test_holms_method():
    np.testing.assert_allclose(holm(np.array([0.01, 0.04, 0.03, 0.005])), [0.03, 0.06, 0.06, 0.02])
    np.testing.assert_allclose(holm(np.array([0.9, 0.6])), [1, 1])


@pytest.mark.parametrize("seed", range(20))
def test_squares_are_enough_and_keep_a_location_whole(seed):
    random = np.random.default_rng(seed)
    locations = random.integers(150, size=400)
    centre, spread = random.uniform(-60, 60, 2), 10 ** random.uniform(-1.5, 1)
    lon, lat = (centre + spread * random.standard_normal((150, 2)))[locations].T
    squares = Squares.to_draw(locations, lon + random.normal(0, 1e-3, 400), lat, None)
    assert squares.count >= squares.effective >= ENOUGH
    assert pd.Series(squares.numbers).groupby(locations).nunique().max() == 1
    assert pd.Series(lat).groupby(squares.numbers).agg(np.ptp).max() <= squares.km * KM


def test_too_little_ground_gives_no_false_certainty():
    right = np.arange(40) < 30
    one_spot = held_out(40, np.ones((40, 2)))
    assert np.isnan(estimate(one_spot, right).interval()).all()
    assert np.isnan(paired(estimate(one_spot, right), estimate(one_spot, ~right))["p"])
    # A spatial split may leave its test split one square.
    one_square = held_out(40, np.random.default_rng(0).uniform(1, 49, (40, 2)), block_km=50)
    assert one_square.squares.km < 50
    assert np.ptp(estimate(one_square, right).interval()) > 0.2
    three = held_out(3)
    assert (
        paired(estimate(three, np.ones(3, bool)), estimate(three, np.zeros(3, bool)))["p"] == 0.25
    )
