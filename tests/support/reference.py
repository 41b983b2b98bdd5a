"""What scikit-learn makes of the rows of `simulation`, day by day."""

import pandas as pd
from sklearn import metrics

from support.simulation import START


def binary_metrics(rows):
    labelled = rows[rows.label.notna()]
    scored = labelled[labelled.score.notna()]
    weight = {"sample_weight": labelled.get("weight")}
    ranking = {"y_true": scored.label.astype(int), "y_score": scored.score, "sample_weight": scored.get("weight")}
    return {
        "n_predictions": len(rows),
        "n_labelled": len(labelled),
        "accuracy": metrics.accuracy_score(labelled.label.astype(int), labelled.pred, **weight),
        "recall": metrics.recall_score(labelled.label.astype(int), labelled.pred, **weight),
        "roc_auc": metrics.roc_auc_score(**ranking),
        "average_precision": metrics.average_precision_score(**ranking),
    }


def multiclass_metrics(rows):
    scores, weight = rows.filter(regex="^p_"), {"sample_weight": rows.get("weight")}
    return {
        "f1_macro": metrics.f1_score(rows.label, rows.pred, average="macro", **weight),
        "kappa": metrics.cohen_kappa_score(rows.label, rows.pred, **weight),
        "log_loss": metrics.log_loss(rows.label, scores, **weight),
        "roc_auc_macro": metrics.roc_auc_score(rows.label, scores, multi_class="ovr", **weight),
    }


def regression_metrics(rows):
    rows = rows.dropna(subset=["label", "pred"])
    functions = {
        "mae": metrics.mean_absolute_error,
        "rmse": metrics.root_mean_squared_error,
        "r2": metrics.r2_score,
        "mape": metrics.mean_absolute_percentage_error,
    }
    return {name: each(rows.label, rows.pred, sample_weight=rows.get("weight")) for name, each in functions.items()}


def assert_daily(found, rows, reference=binary_metrics, prefix="", atol=1e-9):
    """`found` has a row a day. With a prefix, it is the challenger's metrics that are compared."""
    expected = pd.DataFrame([reference(part) for _, part in rows.groupby((rows.ts - START).dt.days)])
    if prefix:
        expected = expected.filter(regex="^(?!n_)").add_prefix(prefix)
    ours = found[list(expected)].reset_index(drop=True)
    pd.testing.assert_frame_equal(ours, expected, check_dtype=False, rtol=1e-9, atol=atol)
