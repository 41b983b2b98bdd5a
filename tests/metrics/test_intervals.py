"""Intervals against other libraries', and their coverage on simulated models."""

import runpy

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.inter_rater import cohens_kappa
from statsmodels.stats.proportion import proportion_confint

import evalcore
from metrics.cases import CASES, figures_of
from metrics.oracles import delong_variance
from support.docs import ROOT


def variance(case, name):
    figures = figures_of(CASES[case])
    return figures.variance[0, figures.columns[name, "(all)"]]


@pytest.mark.parametrize(("hits", "rows"), [(0, 7), (3, 10), (10, 10), (990, 1000)])
def test_a_proportion_has_wilsons_interval(hits, rows):
    result = evalcore.evaluate(actual=[1] * rows, predicted=np.arange(rows) < hits)
    assert result.interval("recall") == pytest.approx(proportion_confint(hits, rows, method="wilson"))


@pytest.mark.parametrize(("case", "name"), [("binary, ties", "roc_auc"), ("multiclass, ties", "roc_auc_macro")])
def test_auc_has_delongs_variance(case, name):
    rows = CASES[case]
    columns = enumerate(rows.champion.scores.T, start=name == "roc_auc")
    wanted = delong_variance(rows.actual, {code: [(1, score)] for code, score in columns})
    assert variance(case, name) == pytest.approx(wanted)


def test_bias_has_students_interval(rng):
    errors = rng.normal(size=12)
    result = evalcore.evaluate(actual=np.arange(12), predicted=np.arange(12) + errors)
    assert result.interval("bias") == pytest.approx(tuple(stats.ttest_1samp(errors, 0).confidence_interval()))


def test_kappa_has_nearly_fleiss_variance():
    rows = CASES["multiclass"]
    table = stats.contingency.crosstab(rows.actual, rows.champion.predicted).count
    assert variance("multiclass", "kappa") == pytest.approx(cohens_kappa(table).var_kappa, rel=0.05)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_few_rows_with_no_errors_are_not_taken_for_certainty(classes):
    labels = np.arange(30) % classes
    result = evalcore.evaluate(actual=labels, predicted=labels)
    for name in ("accuracy", "mcc", "kappa", "balanced_accuracy"):
        low, high = result.interval(name)
        assert low < 0.98 and high == pytest.approx(1)


def test_weighted_mcnemar_uses_the_effective_number_of_errors():
    weight = np.tile([1.0, 3.0], 40)  # Kish: 80 rows count as 64
    result = evalcore.evaluate(actual=np.arange(80) < 50, predicted=np.arange(80) >= 50, weight=weight)
    wanted = evalcore.mcnemar(40, 24)
    assert (result["mcnemar_p"], result["mcnemar_exact_p"]) == pytest.approx((wanted.p, wanted.exact_p))


def test_coverage_at_200_rows(rng):
    """The benchmark's first two scenarios of each kind. The bounds allow for the noise of 1,500 samples."""
    benchmark = runpy.run_path(str(ROOT / "benchmarks" / "interval_coverage.py"))
    for kind, cases in list(benchmark["scenarios"](rng)):
        for name, (columns, weigh) in list(cases.items())[:2]:
            shares = benchmark["coverage"](rng, kind, columns, weigh and weigh(rng, columns[0]), 200, 1500)
            least = 0.91 if weigh else 0.925
            assert {metric: share for metric, share in shares.items() if not least < share < 0.975} == {}, name
