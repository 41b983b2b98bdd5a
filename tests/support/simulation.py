"""Simulated prediction logs."""

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtri, softmax

START = pd.Timestamp("2026-01-01", tz="UTC")


def day(number):
    return (START + pd.Timedelta(days=number)).date().isoformat()


def _frame(rng, sizes, length):
    """Ids and times for so many rows in each window, and a function that gives each row its window's value."""
    window = np.repeat(np.arange(len(sizes)), sizes)
    offsets = np.sort(window + rng.uniform(0.001, 0.999, len(window))) * pd.Timedelta(length).total_seconds()
    rows = pd.DataFrame({"id": np.arange(len(window)), "ts": START + pd.to_timedelta(offsets.astype(int), "s")})
    return rows, lambda values: np.broadcast_to(values, len(sizes))[window]


def binary(rng, sizes, auc=0.9, prevalence=0.1, length="1D"):
    """`auc` and `prevalence` may differ by window. The scores are calibrated at 0.9 and the first prevalence."""
    rows, each = _frame(rng, sizes, length)
    label = rng.random(len(rows)) < each(prevalence)
    separation, trained = np.sqrt(2) * ndtri(each(auc)), np.sqrt(2) * ndtri(0.9)
    evidence = rng.standard_normal(len(rows)) + separation * label
    score = expit(logit(np.ravel(prevalence)[0]) + trained * (evidence - trained / 2))
    return rows.assign(score=score, pred=(score >= 0.2).astype(int), label=label.astype(int))


def multiclass(rng, sizes, classes=("a", "b", "c"), skill=2.0, length="1D"):
    """With a score column `p_<class>` for each class."""
    rows, each = _frame(rng, sizes, length)
    names, label = np.array(classes), rng.integers(0, len(classes), len(rows))
    evidence = rng.standard_normal((len(rows), len(classes)))
    evidence[np.arange(len(rows)), label] += each(skill)
    scores = pd.DataFrame(softmax(2 * evidence, axis=1), columns=[f"p_{name}" for name in classes])
    return rows.assign(pred=names[evidence.argmax(1)], label=names[label]).join(scores)


def regression(rng, sizes, noise=5.0, bias=0.0, length="1D"):
    rows, each = _frame(rng, sizes, length)
    signal = rng.normal(100, 20, len(rows))
    return rows.assign(pred=signal + each(bias), label=signal + each(noise) * rng.standard_normal(len(rows)))
