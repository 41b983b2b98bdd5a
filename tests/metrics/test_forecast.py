import numpy as np
import pytest
from pytest import approx  # noqa: PT013

from evalcore.metrics.forecast import MEMORY, Uncertain, error_variance, forecast
from evalcore.metrics.recalibration import ScoreBins

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def forecasts(rng, level, noise=0.05, between=0.0):
    """For many series with this level, the latest first."""
    values = level + np.hypot(noise, between) * rng.standard_normal((500, 1, MEMORY))
    return forecast(Uncertain(values, np.full(values.shape, noise**2))).value


@pytest.mark.parametrize("between", [0, 0.3])
def test_noise_is_nearly_always_forecast_as_exactly_zero(rng, between):
    assert (forecasts(rng, 0, between=between) == 0).mean() > 0.9


def test_a_small_lasting_change_is_found_by_pooling(rng):
    assert np.abs(forecasts(rng, 0.05) - 0.05).mean() < 0.015


def test_a_large_step_and_its_end_are_followed_at_once(rng):
    is_latest = np.arange(MEMORY) == 0
    assert forecasts(rng, 1.0 * is_latest).mean() == approx(1, abs=0.02)
    assert np.abs(forecasts(rng, 1.0 * ~is_latest)).mean() < 0.02


def test_no_values_give_zero():
    found = forecast(Uncertain(*np.full((2, 1, MEMORY), np.nan)))
    assert (found.value.item(), found.variance.item()) == (0, 0)


def test_a_break_in_one_component_ends_the_pool_of_the_other():
    values = np.where(np.arange(MEMORY) == 0, [[2.0], [0.9]], [[0.0], [1.0]])
    assert forecast(Uncertain(values, np.full(values.shape, 0.05**2))).value == approx([2, 0.9], abs=0.01)


def bins_about(centre):
    x = np.linspace(5, -5, 60)[None]
    return ScoreBins(np.exp(-((x - centre) ** 2) / 4), x)


@pytest.mark.parametrize("scaling", [(0, 0), (2, 0), (-1, -0.7), (0, -2)], ids=str)
def test_a_scaling_is_found_again_from_the_residual_that_it_leaves_among_other_scores(scaling):
    window, baseline, scaling = bins_about(1), bins_about(-1.5), np.array([scaling], float)
    restated = window.restated(Uncertain(window.residual(scaling), np.full((1, 2), 1e-6)), baseline)
    assert baseline.scaling(restated.value) == approx(scaling, abs=0.03)


def test_a_spike_in_a_restless_series_is_followed_only_in_part(rng):
    assert 1.5 < forecasts(rng, 4.0 * (np.arange(MEMORY) == 0), between=0.3).mean() < 2.5


def recorded(errors, noise=0.05):
    return error_variance((errors / noise) ** 2, np.ones(errors.shape), np.full(errors.shape, noise**-2))


def test_recorded_errors_count_only_beyond_sampling_and_a_new_large_one_counts_in_full(rng):
    errors = 0.05 * rng.standard_normal((500, MEMORY))
    assert (recorded(errors) == 0).mean() > 0.95
    assert recorded(errors + (np.arange(MEMORY) == 0)).mean() == approx(1, abs=0.1)
    assert 0.3**2 < np.median(recorded(errors + 0.3 * rng.standard_normal(errors.shape))) < 0.45**2
