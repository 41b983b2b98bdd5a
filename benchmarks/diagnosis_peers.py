"""Another tool's answers to the cases of `diagnosis.py`, in an environment of its own: `diagnosis_peers.py TOOL`.

Reads a line of JSON for each case. Prints one with the CPU seconds that it took, and the answer of each method: the
columns that it names first, and the later rows that it points at, if it points at any.
"""

import json
import os
import sys
import time
import warnings

import numpy as np
import pandas as pd

os.environ.update(DO_NOT_TRACK="1", NML_DISABLE_USAGE_LOGGING="1")
warnings.simplefilter("ignore")

PROBLEMS = {
    "binary": {"problem_type": "classification_binary", "metrics": ["roc_auc"], "y_pred_proba": "score"},
    "multiclass": {
        "problem_type": "classification_multiclass",
        "metrics": ["accuracy"],
        "y_pred_proba": {at: f"p{at}" for at in range(3)},
    },
    "regression": {"problem_type": "regression", "metrics": ["mae"]},
}


def nannyml():
    import nannyml

    def answer(baseline, later, kind, features):
        """Both rankers, on daily figures. It is quiet if the measured performance has no alert."""
        daily = {"timestamp_column_name": "ts", "chunk_period": "D"}
        categories = [name for name, each in features.items() if each == "categorical"]
        texts = [name for name in categories if baseline[name].dtype == object]
        calculators = (
            nannyml.PerformanceCalculator(y_true="label", y_pred="pred", **PROBLEMS[kind], **daily),
            nannyml.UnivariateDriftCalculator(
                list(features),
                treat_as_categorical=categories,
                continuous_methods=["jensen_shannon"],
                categorical_methods=["jensen_shannon"],
                **daily,
            ),
            nannyml.MissingValuesCalculator(list(features), **daily),
            nannyml.UnseenValuesCalculator(texts, **daily),
        )
        measured, drift, *quality = (each.fit(baseline).calculate(later) for each in calculators)
        rankings = pd.concat(
            nannyml.AlertCountRanker().rank(each.filter(period="analysis")) for each in (drift, *quality)
        )
        most = rankings.number_of_alerts.max()
        by_correlation = nannyml.CorrelationRanker().fit(measured.filter(period="reference"))
        first = {
            "NannyML, alert count": rankings.column_name[rankings.number_of_alerts == most],
            "NannyML, correlation": by_correlation.rank(drift, measured).column_name[:1],
        }
        alerts = measured.filter(period="analysis").to_df()[PROBLEMS[kind]["metrics"][0], "alert"]
        return {method: {"columns": list(names), "is_quiet": not alerts.any()} for method, names in first.items()}

    return answer


def pysubgroup():
    import pysubgroup

    def answer(_baseline, later, kind, features):
        """The subgroup of at most two conditions whose loss is highest, weighed by the root of its size."""
        categories = [name for name, each in features.items() if each == "categorical"]
        table = later[list(features)].assign(**{name: pd.factorize(later[name])[0] for name in categories})
        selectors = pysubgroup.create_numeric_selectors(table, nbins=10, intervals_only=False, ignore=categories)
        for name in categories:
            selectors += pysubgroup.create_nominal_selectors_for_attribute(table, name)
        table["loss"] = loss(later, kind)
        target, quality = pysubgroup.NumericTarget("loss"), pysubgroup.StandardQFNumeric(0.5)
        task = pysubgroup.SubgroupDiscoveryTask(table, target, selectors, quality, result_set_size=1, depth=2)
        best = pysubgroup.DFSNumeric().execute(task).to_descriptions()[0][1]
        columns = [each.attribute_name for each in best.selectors]
        return {"pysubgroup": {"columns": columns, "rows": np.flatnonzero(best.covers(table)).tolist()}}

    return answer


def loss(rows, kind):
    """Each row's log loss, or its absolute error."""
    if kind == "regression":
        return (rows.label - rows.pred).abs()
    scores = np.column_stack([1 - rows.score, rows.score]) if kind == "binary" else rows[["p0", "p1", "p2"]].to_numpy()
    return -np.log(scores[np.arange(len(rows)), rows.label])


if __name__ == "__main__":
    answer = {"nannyml": nannyml, "pysubgroup": pysubgroup}[sys.argv[1]]()
    for case in map(json.loads, sys.stdin):
        began, rows = time.process_time(), pd.read_parquet(case["path"])
        is_later = rows.ts >= pd.Timestamp(case["start"])
        answers = answer(rows[~is_later], rows[is_later].reset_index(drop=True), case["kind"], case["features"])
        seconds = time.process_time() - began
        print(json.dumps({method: each | {"seconds": seconds} for method, each in answers.items()}), flush=True)
