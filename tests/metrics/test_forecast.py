import numpy as np
import pytest
from pytest import approx  # noqa: PT013
from scipy.special import expit

from evalcore.metrics.forecast import MEMORY, Uncertain, forecast
from evalcore.metrics.recalibration import probability_change

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def forecasts(rng, level, noise=0.05, between=0.0):
    """For many series with this level, the latest first."""
    values = level + np.hypot(noise, between) * rng.standard_normal((500, MEMORY))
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


@pytest.mark.parametrize(("level", "slope"), [(0, 1), (2, 1), (-1, 0.3), (0, -1)])
def test_the_residuals_of_a_platt_scaling_give_that_scaling_back(level, slope):
    x = np.linspace(3, -3, 40)
    weight, before, after = np.exp(-x * x / 4), expit(x), expit(level + slope * x)
    v = weight * before * (1 - before)
    residual = [[weight @ (after - before) / v.sum(), (weight * x) @ (after - before) / (v @ x**2)]]
    change = probability_change((weight * before)[None], weight[None], np.array(residual))
    assert before + change[0] == approx(after, abs=0.005)
