"""Lost labels that look like negatives: only positives are logged, or a load gave every row one class."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betainc

from evalcore.checks.policy import MCNEMAR_CHECK
from evalcore.detection import parameters
from evalcore.detection.rolling import TrailingSums
from evalcore.metrics.arrays import Floats


@dataclass(frozen=True)
class Shortfall:
    """The positives of the latest `span` windows, against their usual number."""

    p: float
    span: int
    count: float
    usual: float


def positives_shortfall(
    recent: Floats, healthy: Floats, level: float, low_share: float = parameters.MAX_POSITIVES_SHARE
) -> Shortfall:
    """Test whether the latest windows have at most `low_share` of the positives of healthy ones, beyond chance.

    Both arrays are shaped (window, 2), and hold each window's positives and rows, oldest first. The latest window is
    tested alone, and then together with the unbroken run of low windows before it, because rare positives take several
    windows to be missed. The p-value is from a negative binomial, and is 1 for a fall too slight to be a lost load.
    """
    rate = healthy[:, 0].sum() / healthy[:, 1].sum()
    is_low = recent[:, 0] <= low_share * rate * recent[:, 1]
    run = int(np.cumprod(is_low[::-1]).sum())
    for span in (1, run) if run else ():
        count, rows = recent[-span:].sum(0)
        # Positives that come in bursts, or on some weekdays only, leave gaps that no distribution here allows for.
        stretches = TrailingSums(healthy, first=min(span - 1, len(healthy)))(span)
        comparable = stretches[stretches[:, 1] >= rows * parameters.MIN_TYPICAL_SHARE]
        if not (comparable[:, 0] / comparable[:, 1] <= count / rows).any():
            shape = 1 / _relative_variance(healthy, rate)
            if (p := float(betainc(shape, count + 1, shape / (shape + rate * rows)))) < level:
                return Shortfall(p, span, count, rate * rows)
    return Shortfall(1.0, 1, recent[-1, 0], rate * recent[-1, 1])


def after_losing_positives(check: str, level: float, prevalence: Floats, recall: float, specificity: float) -> float:
    """Return what a check would measure of an unchanged model, if random positives were counted as negatives.

    `prevalence` holds the baseline's value and the present one. The other figures are the baseline's, and `level` is
    the check's own. The result is NaN for a check that this says nothing about.
    """
    before, now = map(float, prevalence)
    negatives, lost = 1 - before, before - now
    misses, false_alarms = now * (1 - recall), negatives * (1 - specificity) + lost * recall
    return {
        "specificity": 1 - false_alarms / (negatives + lost),
        MCNEMAR_CHECK: misses / (misses + false_alarms),
        "roc_auc": (negatives * level + lost / 2) / (negatives + lost),
    }.get(check, np.nan)


def _relative_variance(healthy: Floats, rate: float) -> float:
    """Return the squared coefficient of variation of a window's true rate, by the moments of Pearson's chi-square.

    It includes the sampling error of the usual rate, and a prior that fades as windows are added.
    """
    positives, expected = healthy[:, 0], rate * healthy[:, 1]
    excess = max(((positives - expected) ** 2 / expected).sum() - (len(healthy) - 1), 0)
    return float((excess + 1) / positives.sum() + parameters.PRIOR_RATE_VARIANCE / len(healthy))
