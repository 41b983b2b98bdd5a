"""What can be done to a model's outputs without retraining it. A remedy is fitted on some rows, and tried on any."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

import numpy as np

from evalcore.core.formatting import figure
from evalcore.diagnosis.measures import RECALL, SPECIFICITY
from evalcore.diagnosis.rows import Rows
from evalcore.metrics.arrays import Floats
from evalcore.metrics.feature_bins import roundest

CANDIDATES = 200  # the quantiles of each class's scores between which a threshold is sought
MAX_FIT_SCORES = 200_000  # rows times score columns; a recalibration has too few parameters to need more
CLIP = 1e-6  # of a probability, before its logarithm is taken


@dataclass(frozen=True)
class Remedy:
    action: Literal["move_threshold", "recalibrate"]
    instruction: str
    apply: Callable[[Rows], Rows]
    threshold: float | None = None


def cheapest_threshold(rows: Rows, costs: tuple[float, float], configured: float | None) -> Remedy | None:
    """Choose the threshold with the lowest cost, given that of a false positive and of a false negative."""
    candidates, false_positives, false_negatives = _errors(rows)
    best = candidates[np.argmin(costs[0] * false_positives + costs[1] * false_negatives)]
    return _move(rows, float(best), configured, "minimises the costs")


def restoring_threshold(rows: Rows, baseline: Rows, configured: float | None) -> Remedy | None:
    """Choose the threshold whose two error rates are nearest the baseline's, each in units of what matters to it."""
    candidates, *errors = _errors(rows)
    distance = np.zeros(len(candidates))
    for measure, wrong in zip((SPECIFICITY, RECALL), errors, strict=True):
        usual, losses = measure.losses(baseline).mean, measure.losses(rows)
        if np.isnan(usual + losses.mean):
            return None
        distance += ((wrong / losses.weight.sum() - usual) / measure.least_effect(usual)) ** 2
    return _move(rows, float(candidates[np.argmin(distance)]), configured, "restores the baseline's operating point")


def _errors(rows: Rows) -> tuple[Floats, Floats, Floats]:
    """Return candidate thresholds, with the weight of the false positives and of the false negatives at each."""
    order = rows.scores[:, 0].argsort()
    score, weight, is_positive = rows.scores[order, 0], rows.weight[order], rows.actual[order] == 1
    # The tail is searched more finely, because with rare positives a few false alarms in a thousand matter.
    levels = np.concatenate([np.linspace(0, 1, CANDIDATES), 1 - np.geomspace(1e-4, 0.05, CANDIDATES // 4)])
    sides = [score[side] for side in (is_positive, ~is_positive) if side.any()]
    edges = np.unique([np.quantile(side, levels, method="lower") for side in sides]).tolist()
    candidates = np.array([roundest(low, high) for low, high in pairwise(edges)] or edges)
    below = score.searchsorted(candidates)
    negatives, positives = (np.append(0, np.cumsum(weight * side)) for side in (~is_positive, is_positive))
    return candidates, negatives[-1] - negatives[below], positives[below]


def _move(rows: Rows, threshold: float, configured: float | None, purpose: str) -> Remedy:
    def apply(other: Rows) -> Rows:
        return replace(other, predicted=(other.scores[:, 0] >= threshold).astype(float))

    present = _present_threshold(rows, configured)
    origin = "" if present is None else f" from {present:.12g}"
    return Remedy(
        "move_threshold", f"Move the threshold{origin} to {threshold:.12g}, which {purpose}", apply, threshold
    )


def _present_threshold(rows: Rows, configured: float | None) -> float | None:
    """Return the threshold that gives the predicted classes, if one does. A logged class wins over the configured."""
    score, flagged = rows.scores[:, 0], rows.predicted == 1
    if configured is not None and ((score >= configured) == flagged).all():
        return configured
    if flagged.any() and not flagged.all() and score[~flagged].max() < score[flagged].min():
        return roundest(float(score[~flagged].max()), float(score[flagged].min()))
    return None


def logistic_recalibration(rows: Rows, are_probabilities: bool) -> Remedy | None:
    """Fit Platt scaling, or for several classes a multinomial regression on the logarithms of the probabilities.

    There is none if a class's score would have to count against that class: that is no matter of calibration.
    """
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    binary = rows.scores.shape[1] == 1

    def inputs(scores: Floats) -> Floats:
        if not are_probabilities:
            return scores
        clipped = scores.clip(CLIP, 1 - CLIP)
        logs = np.log(clipped / (1 - clipped) if binary else clipped)
        centred: Floats = logs if binary else logs - logs.mean(1, keepdims=True)
        return centred

    rows = rows.take(np.random.default_rng(0).permutation(len(rows))[: MAX_FIT_SCORES // rows.scores.shape[1]])
    classes = np.unique(rows.actual).astype(np.intp)
    if len(classes) < (2 if binary else 3):
        return None
    scaler, regression = StandardScaler(), LogisticRegression(max_iter=200)
    model = make_pipeline(scaler, regression)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # a poor fit shows as a poor gain
        model.fit(inputs(rows.scores), rows.actual, logisticregression__sample_weight=rows.weight / rows.weight.mean())
    slopes = regression.coef_ / scaler.scale_
    own = slopes[0] if binary else slopes[np.arange(len(classes)), classes]
    if (own <= 0).any():
        return None

    def apply(other: Rows) -> Rows:
        fitted = np.zeros((len(other), other.n_classes))
        fitted[:, classes] = model.predict_proba(inputs(other.scores))
        if binary:
            return replace(other, scores=fitted[:, 1:])
        return replace(other, scores=fitted, predicted=fitted.argmax(1).astype(float))

    if not binary:
        return Remedy(
            "recalibrate", "Recalibrate the scores by a multinomial logistic regression on recent labels", apply
        )
    intercept = float(regression.intercept_[0] - own[0] * scaler.mean_[0])
    formula = f"logit(new) = {figure(float(own[0]))} * logit(score) {_signed(intercept)}"
    return Remedy("recalibrate", f"Recalibrate the scores, by {formula}", apply)


def offset(rows: Rows, baseline: Rows) -> Remedy | None:
    """Remove the bias that a regression has gained. The baseline's own stays, since a model of the median has one."""
    then, now = (float(np.average(each.predicted - each.actual, weights=each.weight)) for each in (baseline, rows))
    change = f"subtract {figure(now - then)} from" if now > then else f"add {figure(then - now)} to"
    return _line(f"Remove the bias: {change} each prediction", 1.0, then - now)


def rescaling(rows: Rows) -> Remedy | None:
    """Fit a regression's labels as a rising straight line in its predictions."""
    from sklearn.linear_model import LinearRegression

    model = LinearRegression().fit(rows.predicted[:, None], rows.actual, rows.weight)
    slope, intercept = float(model.coef_[0]), float(model.intercept_)
    instruction = f"Recalibrate the predictions, by new = {figure(slope)} * prediction {_signed(intercept)}"
    return _line(instruction, slope, intercept) if slope > 0 else None


def _line(instruction: str, slope: float, intercept: float) -> Remedy:
    return Remedy("recalibrate", instruction, lambda rows: replace(rows, predicted=slope * rows.predicted + intercept))


def _signed(number: float) -> str:
    return f"{'-' if number < 0 else '+'} {figure(abs(number))}"
