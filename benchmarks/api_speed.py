"""`evalcore.evaluate` against the scikit-learn calls for the same figures, on simulated binary predictions.

python benchmarks/api_speed.py [ROWS ...]
"""

import sys
import time

import numpy as np
from scipy.special import expit
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve

import evalcore


def with_evalcore(actual, predicted, score):
    """Computes every figure, interval, curve and table."""
    return evalcore.evaluate(actual=actual, predicted=predicted, score=score)


def as_dataframes(result):
    return result.to_frame(), result.confusion(), result.lift(), result.curves(), result.reliability()


def fewest_calls(actual, predicted, score):
    """What cannot be worked out by hand from another call's result."""
    sk.confusion_matrix(actual, predicted)
    sk.roc_curve(actual, score)
    sk.precision_recall_curve(actual, score)
    calibration_curve(actual, score, n_bins=10)
    return {
        "roc_auc": sk.roc_auc_score(actual, score),
        "average_precision": sk.average_precision_score(actual, score),
        "log_loss": sk.log_loss(actual, score),
        "brier": sk.brier_score_loss(actual, score),
    }


def every_call(actual, predicted, score):
    """Each figure for which scikit-learn has a function. It has none for the intervals, lift or McNemar's test."""
    precision, recall, f1, _ = sk.precision_recall_fscore_support(actual, predicted)
    lr_positive, lr_negative = sk.class_likelihood_ratios(actual, predicted)
    return fewest_calls(actual, predicted, score) | {
        "precision": precision[1],
        "npv": precision[0],
        "recall": recall[1],
        "specificity": recall[0],
        "f1": f1[1],
        "lr_positive": lr_positive,
        "lr_negative": lr_negative,
        "accuracy": sk.accuracy_score(actual, predicted),
        "jaccard": sk.jaccard_score(actual, predicted),
        "balanced_accuracy": sk.balanced_accuracy_score(actual, predicted),
        "mcc": sk.matthews_corrcoef(actual, predicted),
        "kappa": sk.cohen_kappa_score(actual, predicted),
    }


def timed(work, columns, repeats):
    """The least processor time of several runs, and the result."""
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        result = work(*columns)
        seconds.append(time.process_time() - start)
    return min(seconds), result


def main(sizes):
    print("| Rows | `evaluate` | Its five DataFrames | scikit-learn, every call | scikit-learn, fewest calls |")
    print("|---|---|---|---|---|")
    for rows in sizes:
        rng = np.random.default_rng(0)
        score = expit(rng.normal(-3, 1.8, rows))
        columns = (rng.random(rows) < score).astype(int), (score >= 0.3).astype(int), score
        repeats = 50 if rows < 100_000 else 2
        ours, result = timed(with_evalcore, columns, repeats)
        frames, _ = timed(as_dataframes, [result], repeats)
        every, wanted = timed(every_call, columns, repeats)
        fewest, _ = timed(fewest_calls, columns, repeats)
        np.testing.assert_allclose([result[name] for name in wanted], list(wanted.values()), rtol=1e-9)
        cells = [f"{seconds * 1000:,.1f} ms" for seconds in (ours, frames)]
        cells += [f"{seconds * 1000:,.1f} ms ({seconds / ours:.1f}x)" for seconds in (every, fewest)]
        print(f"| {rows:,} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main([int(rows) for rows in sys.argv[1:]] or [1000, 10_000_000])
