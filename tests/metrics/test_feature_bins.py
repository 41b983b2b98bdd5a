"""The bins and range of a numeric feature give no row away."""

import numpy as np
import pytest

from evalcore.metrics.feature_bins import bin_edges, blurred_range


@pytest.mark.parametrize(("centre", "spread"), [(0, 1), (40.7, 0.01), (-1e12, 1e9), (0, 1e-9), (0, 1e306)])
def test_edges_are_near_the_deciles_and_no_value_of_a_row(rng, centre, spread):
    values = rng.normal(centre, spread, 5000)
    edges, (low, high) = bin_edges(values, 5000), blurred_range(values, 5000, values.min(), values.max())
    assert np.histogram(values, [low, *edges, high])[0] == pytest.approx([500] * 10, abs=55)
    assert low < values.min() < values.max() < high
    assert not np.isin([low, *edges, high], values).any()


def test_a_common_value_has_a_bin_of_its_own(rng):
    values = np.where(rng.random(5000) < 0.93, 0, rng.uniform(1, 9, 5000))
    [edge] = bin_edges(values, 5000)
    assert (values < edge).sum() == (values == 0).sum()
    assert blurred_range(values, 5000, 0, values.max()) == (0, 9)
    assert bin_edges(np.repeat([2019.0, 2020, 2021], 100), 300) == [2020, 2021]


def test_few_rows_get_few_bins(rng):
    assert bin_edges(rng.normal(size=39), 39) == bin_edges(np.ones(500), 500) == []


@pytest.mark.parametrize(
    ("values", "n_rows"),
    [([1.0] * 9 + [48213.57] * 11, 20), ([1.0] * 30 + [48213.57] * 30, 10_000), ([48213.57] * 30, 10_000), ([], 100)],
)
def test_a_value_is_rare_by_its_share_of_all_rows(values, n_rows):
    values = np.array(values)
    low, high = blurred_range(values, n_rows, min(values, default=1), 48213.57)
    assert (bin_edges(values, n_rows), high) == ([], 50_000) and low in (0, 40_000)
