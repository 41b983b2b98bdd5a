"""The test of a mean holds its level where simulated days differ."""

import numpy as np
import pytest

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
