"""The same daily figures from another tool, in an environment of its own: `peers.py TOOL SOURCE BASELINE_END`.

Prints the seconds that it took once its libraries were loaded.
"""

import os
import sys
import time
import warnings

import pandas as pd

os.environ.update(DO_NOT_TRACK="1", NML_DISABLE_USAGE_LOGGING="1")
warnings.simplefilter("ignore")


def each_day(measure):
    return lambda *parts: len([measure(rows) for part in parts for _, rows in part.groupby(part.ts.dt.floor("D"))])


def nannyml():
    import nannyml

    def work(baseline, later):
        calculator = nannyml.PerformanceCalculator(
            metrics=["roc_auc", "f1", "precision", "recall", "specificity", "accuracy"],
            problem_type="classification_binary",
            y_true="label",
            y_pred="pred",
            y_pred_proba="score",
            timestamp_column_name="ts",
            chunk_period="D",
        )
        return len(calculator.fit(baseline).calculate(later).to_df())

    return work


def evidently():
    from evidently import BinaryClassification, DataDefinition, Dataset, Report, metrics

    task = BinaryClassification(target="label", prediction_labels="pred", prediction_probas="score")
    definition = DataDefinition(classification=[task])
    wanted = metrics.RocAuc, metrics.F1Score, metrics.Precision, metrics.Recall, metrics.TNR, metrics.Accuracy

    def one_day(rows):
        data = Dataset.from_pandas(rows[["label", "pred", "score"]], data_definition=definition)
        return Report([metric() for metric in wanted]).run(data).dict()

    return each_day(one_day)


def by_hand():
    from sklearn import metrics

    ratios = metrics.f1_score, metrics.precision_score, metrics.recall_score, metrics.accuracy_score

    def one_day(rows):
        counted = [measure(rows.label, rows.pred) for measure in (metrics.confusion_matrix, *ratios)]
        return [*counted, metrics.roc_auc_score(rows.label, rows.score)]

    return each_day(one_day)


if __name__ == "__main__":
    tool, source, baseline_end = sys.argv[1:]
    work, began = {"nannyml": nannyml, "evidently": evidently, "by_hand": by_hand}[tool](), time.perf_counter()
    rows = pd.read_sql("SELECT * FROM predictions", source) if "://" in source else pd.read_parquet(source)
    in_baseline = rows.ts < pd.Timestamp(baseline_end, tz="UTC")
    assert work(rows[in_baseline], rows[~in_baseline]) > 300
    print(time.perf_counter() - began)
