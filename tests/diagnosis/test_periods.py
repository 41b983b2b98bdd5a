"""The test of a mean holds its level where simulated days differ."""

import numpy as np
import pytest
from scipy.signal import lfilter

from evalcore.diagnosis.periods import Periods


@pytest.mark.parametrize("current_days", [1, 14])
@pytest.mark.parametrize("day_effect", [0, 0.3])
def test_a_mean_that_has_not_moved_is_seldom_called_higher(rng, current_days, day_effect):
    day = np.repeat(np.arange(1, 29 + current_days), 100)
    periods, z = Periods.of(day[day <= 28], day[day > 28]), []
    for _ in range(600):
        values = rng.standard_normal(len(day)) + day_effect * rng.standard_normal(day.max() + 1)[day]
        z.append(periods.totals(values, np.ones(len(day))).z(28)[0])
    assert 0.02 < np.mean(np.array(z) > 1.645) < 0.075


def test_a_late_rise_is_dated(rng):
    day = np.repeat(np.arange(1, 61), 100)
    values = rng.standard_normal(len(day)) + (day > 55)
    z, _, first = Periods.of(day[day <= 28], day[day > 28]).totals(values, np.ones(len(day))).greatest_rise()
    assert z > 5 and first == 55


def test_days_that_resemble_their_neighbours_are_allowed_for(rng):
    day = np.repeat(np.arange(1, 85), 30)
    periods, z = Periods.of(day[day <= 56], day[day > 56]), []
    for _ in range(400):
        effects = lfilter([1], [1, -0.6], rng.standard_normal(100))[-85:]
        z.append(periods.totals(rng.standard_normal(len(day)) + effects[day], np.ones(len(day))).z(56)[0])
    assert np.mean(np.array(z) > 1.645) < 0.14  # 0.2 if they are taken to be independent


def test_one_large_day_does_not_hide_a_rise_on_all_days(rng):
    day = np.repeat(np.arange(1, 43), [100] * 41 + [10_000])
    values = rng.standard_normal(len(day)) + rng.standard_normal(43)[day] + 2 * (day > 28)
    assert Periods.of(day[day <= 28], day[day > 28]).totals(values, np.ones(len(day))).z(28)[0] > 3
