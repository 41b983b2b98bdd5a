"""Simulated rows with features, and their counts by pandas."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from evalcore.checks.features import FeatureReference
from evalcore.job.aggregation.feature_counts import FeatureReader
from evalcore.warehouse.feature_fingerprints import feature_fingerprints
from evalcore.warehouse.features import with_features
from support.simulation import START

AWKWARD = "it's 100% \\ :x"
REFERENCES = {
    "amount": FeatureReference("numeric", 90, 0, [30, 30, 30], edges=[-1, 2], low=-3, high=4),
    "shop": FeatureReference("categorical", 90, 0, [45, 45, 0], categories=["web", AWKWARD]),
}
FEATURES = ["amount", "age", "shop", "noise", "colour"]


def with_inputs(rows):
    shops = ["web", AWKWARD, "Web", "", None, "web"]
    return rows.assign(amount=(rows.id % 11 - 5.0).mask(rows.id % 7 == 0), shop=shops * (len(rows) // 6))


def count(source, references=REFERENCES, **scan_range):
    """Each feature's counts in the two windows of 60 rows of a `scanning.Source`."""
    sources = with_features(source.sources, {name: each.kind for name, each in references.items()})
    return FeatureReader(sources, references).count(replace(source.scan_range, **scan_range), [60, 60])


def fingerprints_of_features(source):
    """With `amount` and `shop` as the leading ones."""
    sources = with_features(source.sources)
    with sources.connect() as session:
        return feature_fingerprints(session, sources, source.scan_range, [["amount", "shop"], ["flag"]])


def assert_counted(windows, rows):
    for found, part in zip(windows, (rows[:60], rows[60:]), strict=True):
        amount, shop = found["amount"], found["shop"]
        assert (amount.rows, amount.missing, amount.zeros) == (60, part.amount.isna().sum(), (part.amount == 0).sum())
        assert amount.counts == np.histogram(part.amount.dropna(), [-9, -1, 2, 9])[0].tolist()
        assert amount.outside == ((part.amount < -3) | (part.amount > 4)).sum()
        assert amount.mean == pytest.approx(part.amount.mean(), abs=0.051)
        assert (shop.rows, shop.missing, shop.counts, shop.outside) == (60, 20, [20, 10, 10], 10)


def inputs(rng, days, per_day=400):
    """Inputs and labels. The outcome depends on `amount`, `age` and `shop`, and not on `noise` or `colour`."""
    n = days * per_day
    rows = pd.DataFrame(
        {
            "id": np.arange(n),
            "ts": START + pd.to_timedelta(np.arange(n) * 86400 // per_day, unit="s"),
            "amount": rng.lognormal(3, 1, n),
            "age": rng.integers(18, 80, n).astype(float),
            "shop": rng.choice(["web", "app", "till"], n),
            "noise": rng.normal(size=n),
            "colour": rng.choice(["red", "blue"], n),
        }
    )
    return rows.assign(label=(rng.random(n) < scored(rows).score).astype(float))


def scored(rows):
    """The rows with the output of a model that fills in what is missing."""
    amount = np.log(rows.amount.fillna(20).clip(0.1)) - 3
    score = expit(1.5 * amount + (rows.age.fillna(48) - 48) / 20 + 2 * (rows.shop == "web") - 1.5)
    return rows.assign(score=score, pred=(score >= 0.5).astype(int))


def since(rows, number):
    return rows.ts >= START + pd.Timedelta(days=number)
