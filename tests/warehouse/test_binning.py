"""A window too large to fetch gives what the exact path gives, within the bound that it stores."""

import numpy as np
import pandas as pd
import pytest

from evalcore.warehouse import binning, scan
from support.scanning import labels_in
from support.simulation import binary, day, multiclass, regression

# These need both models' values, or every class's score, of each row.
UNPAIRED = "delong|challenger_.*(difference|_p$)|estimated|error_bound"


def roughened(rows, rng):
    """With weights, gaps, repeats and a segment of more values than are named."""
    shops = np.where(rows.id % 3, rng.choice(["O'Brien\\", "b", "B"], len(rows)), rows.id.astype(str))
    rows = rows.assign(weight=rng.uniform(0, 2, len(rows)), shop=shops, label=rows.label.mask(rows.id % 11 == 0))
    for at, column in enumerate(rows.filter(regex="score|^p_a|^new|weight")):
        rows[column] = rows[column].mask(rows.id % 41 == at)
    return pd.concat([rows, rows[:4]])


@pytest.fixture
def both(load, source, rng, monkeypatch):
    def exact_and_binned(rows, columns, **settings):
        rows = roughened(rows, rng)
        labels = labels_in(load(rows[["id", "label"]]))
        columns |= {"id": "id", "actual": None, "weight": "weight"}
        found = source(load(rows), columns, (day(0), day(1)), labels=labels, segments=["shop"], **settings)
        exact = found.results()
        monkeypatch.setattr(scan, "MOST_EXACT_ROWS", 10)
        return exact, found.results()

    return exact_and_binned


def assert_alike(exact, binned):
    kept = [name for name in exact if name not in exact.filter(regex=UNPAIRED)]
    pd.testing.assert_frame_equal(binned[kept], exact[kept], rtol=1e-9, atol=1e-9)


def test_binary_scores_of_few_values_lose_nothing(both, rng):
    rows = binary(rng, [400], prevalence=0.4)
    rows = rows.assign(score=rows.score.round(2), new=rng.integers(-50, 50, len(rows)))
    exact, binned = both(rows, {"challenger": {"score": "new", "threshold": 0}})
    assert_alike(exact, binned)
    np.testing.assert_allclose(binned.challenger_mcnemar_p, exact.challenger_mcnemar_p)
    assert "roc_auc_error_bound" not in binned


@pytest.mark.parametrize("scale", [1, 100])
def test_the_stored_bound_holds(both, rng, monkeypatch, scale):
    monkeypatch.setattr(binning, "BINS", 32)
    monkeypatch.setattr(binning, "SEGMENT_BINS", 8)
    rows = binary(rng, [400], prevalence=0.4)
    exact, binned = both(rows.assign(score=rows.score * scale), {})
    error = (binned.roc_auc - exact.roc_auc).abs().dropna()
    assert error.max() > 0
    assert (error <= binned.roc_auc_error_bound.dropna() + 1e-12).all()
    pd.testing.assert_frame_equal(binned[["n_labelled", "f1"]], exact[["n_labelled", "f1"]])


def test_multiclass(both, rng):
    rows = multiclass(rng, [400], skill=1)
    rows = rows.round({f"p_{name}": 2 for name in "abc"})
    rows = rows.join(rows.filter(regex="^p_")[::-1].set_axis(rows.index).add_prefix("new_"))
    scores, new = ({name: f"{prefix}p_{name}" for name in "abc"} for prefix in ("", "new_"))
    exact, binned = both(rows, {"score": None, "scores": scores, "challenger": {"scores": new}}, kind="multiclass")
    rough = exact.filter(regex="log_loss|brier|ece|ovo").columns
    assert_alike(exact.drop(columns=rough), binned)


def test_classes_without_scores(both, rng):
    assert_alike(*both(multiclass(rng, [400]), {"score": None}, kind="multiclass"))


def test_regression(both, rng):
    rows = regression(rng, [400])
    rows["new"] = rows.pred + rng.normal(1, 2, len(rows))
    assert_alike(*both(rows, {"score": None, "challenger": {"predicted": "new"}}, kind="regression"))
