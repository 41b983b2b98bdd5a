import numpy as np
import pytest
from pytest import approx  # noqa: PT013

from evalcore.detection import parameters
from evalcore.detection.change_point import locate_change
from evalcore.detection.series import Series
from support.proportions import LEVEL, RECALL, scan


def latest_change(rng, *stretches, **options):
    """The change at the last window, in each series where that is a breach. A stretch is a level and a length."""
    levels = [level for level, length in stretches for _ in range(length)]
    reference, values, sizes, evidence = scan(rng, levels, **options)
    wanted = evidence.z > 3
    wanted[:-1] = False
    assert wanted[-1].mean() > 0.9
    change = locate_change(Series(RECALL, reference, values, sizes, 0 * sizes), evidence, wanted)
    return type(change)(*(array[wanted] for array in vars(change).values()))


@pytest.mark.parametrize("age", [1, 5, 7, 10, 14, 45, 100])
@pytest.mark.parametrize("wobble", [0, 0.02])
def test_a_fall_of_any_age_is_dated_and_measured(rng, age, wobble):
    change = latest_change(rng, (LEVEL, 20), (0.5, age), wobble=wobble)
    assert (change.span == age).mean() > 0.95
    assert change.mean.mean() == approx(0.5, abs=0.005)
    assert (abs(change.mean - 0.5) < 1.96 * change.error).mean() > 0.88
    assert not change.may_be_older.any()


def test_a_slight_fall_is_dated_nearly(rng):
    change = latest_change(rng, (LEVEL, 60), (0.76, 40))
    assert (abs(change.span - 40) <= 3).mean() > 0.9
    assert change.mean.mean() == approx(0.76, abs=0.002)


@pytest.mark.parametrize("age", [1, 3, 20])
@pytest.mark.parametrize(("first", "second"), [(0.75, 0.55), (0.3, 0.6)], ids=["deeper", "partly mended"])
def test_a_second_step_is_not_diluted_by_the_first(rng, age, first, second):
    change = latest_change(rng, (LEVEL, 10), (first, 90), (second, age))
    assert (change.span == age).mean() > 0.95
    assert change.mean.mean() == approx(second, abs=0.005)


@pytest.mark.parametrize("earlier", [0.3, 0.7])
def test_a_relapse_does_not_reach_back_to_the_earlier_fall(rng, earlier):
    change = latest_change(rng, (LEVEL, 10), (earlier, 30), (LEVEL, 5), (0.7, 30))
    assert (abs(change.span - 30) <= 1).mean() > 0.95


def test_a_broken_model_that_varies_more_than_its_baseline_has_changed_once(rng):
    reference, values, sizes, evidence = scan(rng, [LEVEL] * 10 + [0.4] * 30)
    values[10:] += rng.normal(0, 0.06, values[10:].shape)
    change = locate_change(
        Series(RECALL, reference, values, sizes, 0 * sizes), evidence, np.arange(40)[:, None] == np.full(200, 39)
    )
    assert (change.span[-1] == 30).mean() > 0.9


def test_a_fall_from_before_the_horizon_says_that_it_may_be_older(rng):
    change = latest_change(rng, (0.7, parameters.HORIZON + 20))
    assert change.span.max() == parameters.HORIZON
    assert change.may_be_older.mean() > 0.95


def test_missing_windows_are_skipped_and_a_rate_of_zero_is_exact(rng):
    reference, values, sizes, evidence = scan(rng, [LEVEL] * 10 + [0] * 6, series=3)
    values[[9, 10, 13]] = np.nan
    change = locate_change(
        Series(RECALL, reference, values, sizes, 0 * sizes), evidence, np.arange(16)[:, None] == np.full(3, 15)
    )
    assert change.span[-1].tolist() == [5] * 3
    assert change.mean[-1].tolist() == [0] * 3
