"""The bins and range of a numeric feature give no row away."""

import numpy as np
import pytest

from evalcore.metrics.feature_bins import bin_edges, blurred_range


@pytest.mark.parametrize(("centre", "spread"), [(0, 1), (40.7, 0.01), (-1e12, 1e9), (0, 1e-9), (0, 1e306)])
def test_edges_are_near_the_deciles_and_no_value_of_a_row(rng, centre, spread):
    values = rng.normal(centre, spread, 5000)
    edges, (low, high) = bin_edges(values), blurred_range(values, values.min(), values.max())
    assert np.histogram(values, [low, *edges, high])[0] == pytest.approx([500] * 10, abs=55)
    assert low < values.min() < values.max() < high
    assert not np.isin([low, *edges, high], values).any()


def test_a_common_value_has_a_bin_of_its_own(rng):
    values = np.where(rng.random(5000) < 0.93, 0, rng.uniform(1, 9, 5000))
    [edge] = bin_edges(values)
    assert (values < edge).sum() == (values == 0).sum()
    assert blurred_range(values, 0, values.max()) == (0, 9)
    assert bin_edges(np.repeat([2019.0, 2020, 2021], 100)) == [2020, 2021]


def test_few_rows_get_few_bins(rng):
    assert bin_edges(rng.normal(size=39)) == bin_edges(np.ones(500)) == []
