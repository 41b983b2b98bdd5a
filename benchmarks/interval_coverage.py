"""How often the 95% intervals hold the true value, on simulated models. Prints the tables of docs/intervals.md.

    python benchmarks/interval_coverage.py [--samples N] [--tables NAME ...] [--widths]

A population of rows is drawn once, its metrics are the truth, and samples are drawn from it with replacement.
"""

import argparse
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import stats
from scipy.special import expit, ndtri, softmax

from evalcore.analyzers.base import Analysis
from evalcore.analyzers.run import compute_metrics, compute_states
from evalcore.config.kinds import BINARY, MULTICLASS, REGRESSION
from evalcore.core.names import ALL
from evalcore.metrics.arrays import Groups, take
from evalcore.metrics.context import MetricContext
from evalcore.metrics.sample import Entries, Sample

POPULATION, ROWS_AT_ONCE, ROWS_PER_CELL = 500_000, 200_000, 20_000_000
RATIOS = ("mcc", "kappa", "balanced_accuracy", "log_loss", "brier")


@dataclass(frozen=True)
class Population:
    kind: str
    actual: np.ndarray
    models: list
    """The champion's predictions and score columns, and then the challenger's, if there is one."""
    weight: np.ndarray | None = None

    def figures(self, drawn, sizes):
        square = None if self.weight is None else self.weight**2
        sample = None
        for predicted, scores in reversed(self.models):
            entries = Entries(Groups.of_sizes(sizes), self.actual, predicted, weight=self.weight, square=square)
            entries = take(entries, drawn)
            sample = Sample(entries, tuple(replace(entries, score=score[drawn]) for score in scores), sample)
        context = MetricContext(tuple(map(str, range(max(len(scores), 2) * (self.kind != "regression")))))
        return compute_metrics(Analysis(compute_states(self.kind, sample, context), context), np.equal(sizes, 0))

    @cached_property
    def truth(self):
        return self.figures(slice(None), [len(self.actual)])

    def coverage(self, rng, names, rows, samples):
        """Per metric: the share of the intervals given that hold the truth, the share withheld, and the mean width.

        A sample in which the value itself is undefined does not count.
        """
        columns, parts = [self.truth.columns[name, ALL] for name in names], []
        for first in range(0, samples, ROWS_AT_ONCE // rows):
            count = min(ROWS_AT_ONCE // rows, samples - first)
            found = self.figures(rng.integers(len(self.actual), size=count * rows), [rows] * count)
            parts.append([part[:, columns] for part in (found.value, found.low, found.high)])
        (value, low, high), truth = np.concatenate(parts, axis=1), self.truth.value[0, columns]
        given = np.isfinite(low + high).sum(0)
        held, withheld = ((low <= truth) & (truth <= high)).sum(0) / given, 1 - given / np.isfinite(value).sum(0)
        return dict(zip(names, zip(held, withheld, np.nanmean(high - low, axis=0), strict=True), strict=True))


def classifier(actual, *scores, threshold=0.3):
    models = [((score >= threshold).astype(np.int16), [score]) for score in scores]
    return Population("binary", actual.astype(np.int16), models)


def binary(rng, centre, spread):
    score = expit(rng.normal(centre, spread, POPULATION))
    return classifier(rng.random(POPULATION) < score, score)


def binormal(rng, share, *aucs, spread=1.0, step=None, correlation=0.7):
    """Normal scores in each class, `spread` times as wide among positives. A second AUC is a challenger's."""
    actual, shared = np.arange(POPULATION) < share * POPULATION, rng.normal(size=POPULATION)
    scores = []
    for auc in aucs:
        noise = correlation**0.5 * shared + (1 - correlation) ** 0.5 * rng.normal(size=POPULATION)
        score = np.where(actual, ndtri(auc) * np.hypot(1, spread) + spread * noise, noise)
        scores.append(expit((np.round(score / step) * step if step else score) - 2))
    return classifier(actual, *scores, threshold=0.5)


def multiclass(rng, shares, spread=1.8):
    scores = softmax(np.log(shares) + rng.normal(0, spread, (POPULATION, len(shares))), axis=1)
    actual = (rng.random((POPULATION, 1)) > scores.cumsum(1)[:, :-1]).sum(1)
    return Population("multiclass", actual.astype(np.int16), [(scores.argmax(1).astype(np.int16), list(scores.T))])


def quantiles(rng, distribution):
    """Evenly spaced quantiles in a random order, so that a long tail does not depend on the luck of one draw."""
    return rng.permutation(distribution.ppf((np.arange(POPULATION) + 0.5) / POPULATION))


def regression(rng, errors, predicted=None):
    predicted = rng.uniform(470, 530, POPULATION) if predicted is None else predicted
    return Population("regression", predicted + 1 + errors, [(predicted, [])])


def random_weights(rng, population):
    return replace(population, weight=rng.gamma(2, size=POPULATION))


def class_weights(population):
    """As when one negative in five is logged."""
    return replace(population, weight=np.where(population.actual == 0, 5.0, 1.0))


def outcome_weights(population):
    return replace(population, weight=np.exp(stats.zscore(population.actual) / 2))


def binary_cases(rng):
    yield "30% positive", (common := binary(rng, -1.2, 1.8))
    yield "random weights", random_weights(rng, common)
    yield "class weights", class_weights(common)
    yield "10% positive", binary(rng, -3.2, 1.8)
    yield "AUC 0.98", binary(rng, -4, 7)


def multiclass_cases(rng):
    yield "4 even classes", (even := multiclass(rng, [1, 1, 1, 1]))
    yield "random weights", random_weights(rng, even)
    yield "class weights", class_weights(even)
    yield "rarest class 6%", multiclass(rng, [30, 10, 3, 1])
    yield "10 classes", multiclass(rng, [1] * 10)


def regression_cases(rng):
    errors = rng.normal(0, 6, POPULATION)
    yield "normal errors", (normal := regression(rng, errors))
    yield "random weights", random_weights(rng, normal)
    yield "weights by outcome", outcome_weights(normal)
    yield "Laplace errors", regression(rng, quantiles(rng, stats.laplace(0, 3)))
    yield "log-normal errors", regression(rng, skewed := quantiles(rng, stats.lognorm(1, scale=np.exp(0.5))))
    yield "log-normal errors with a mean of 0", regression(rng, skewed - skewed.mean() - 1)
    yield "Student's t3 errors", regression(rng, quantiles(rng, stats.t(3, scale=3)))
    yield "Pareto errors", regression(rng, quantiles(rng, stats.lomax(3, scale=6)))
    yield "log-normal actual values", regression(rng, errors, 50 + rng.lognormal(3.2, 0.7, POPULATION))
    yield "2% of errors 6 times as large", regression(rng, errors / 2 * np.where(rng.random(POPULATION) < 0.02, 6, 1))


def few_positives_cases(rng):
    for auc in (0.6, 0.9, 0.995):
        yield f"AUC {auc}", binormal(rng, 0.05, auc)
    yield "AUC 0.9, positives 3 times as spread", binormal(rng, 0.05, 0.9, spread=3)
    yield "AUC 0.9, positives half as spread", binormal(rng, 0.05, 0.9, spread=0.5)
    yield "AUC 0.8, tied scores", binormal(rng, 0.05, 0.8, step=1.5)
    yield "AUC 0.8, class weights", class_weights(binormal(rng, 0.05, 0.8))


def challenger_cases(rng):
    yield "AUC 0.8 and 0.8", binormal(rng, 0.05, 0.8, 0.8)
    yield "AUC 0.7 and 0.9", binormal(rng, 0.05, 0.7, 0.9)
    yield "AUC 0.95 and 0.99", binormal(rng, 0.05, 0.95, 0.99)
    yield "AUC 0.85 and 0.86, nearly the same scores", binormal(rng, 0.05, 0.85, 0.86, correlation=0.98)


def rare_class_cases(rng):
    yield "weak scores", multiclass(rng, [20, 10, 1], spread=0.7)
    yield "fair scores", multiclass(rng, [60, 20, 1])
    yield "strong scores", multiclass(rng, [30_000, 10_000, 1], spread=6)


TABLES = {
    "binary": (binary_cases, (200, 20_000), [*BINARY.headline, *RATIOS]),
    "multiclass": (multiclass_cases, (200, 20_000), [*MULTICLASS.headline, *RATIOS]),
    "regression": (regression_cases, (30, 200, 2000, 20_000), REGRESSION.headline),
    "few-positives": (few_positives_cases, (100, 200, 1000), ["roc_auc", "average_precision", "top_weighted_auc"]),
    "challenger": (
        challenger_cases,
        (100, 200, 1000),
        ["challenger_roc_auc_difference", "challenger_accuracy_difference"],
    ),
    "rare-class": (rare_class_cases, (100, 200, 1000), ["roc_auc_macro"]),
}
"""Each table's scenarios, sample sizes and metrics."""


def cell(held, withheld, width, widths):
    percent = round(100 * held, 1)
    text = f"{percent}" if percent >= 93 else f"**{percent}**"
    return text + (f" ({withheld:.0%} none)" if withheld >= 0.005 else "") + (f" [{width:.3g}]" if widths else "")


def main(tables, samples, widths):
    for table in tables:
        rng, (cases, sizes, names) = np.random.default_rng(0), TABLES[table]
        names = list(dict.fromkeys(names))
        print(f"\n| {' / '.join(f'{rows:,}' for rows in sizes)} rows | {' | '.join(f'`{name}`' for name in names)} |")
        print(f"|{'---|' * (len(names) + 1)}")
        for case, population in cases(rng):
            found = [population.coverage(rng, names, rows, min(samples, ROWS_PER_CELL // rows)) for rows in sizes]
            cells = [" / ".join(cell(*each[name], widths) for each in found) for name in names]
            print(f"| {case} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=6000)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--widths", action="store_true", help="also print each mean width, in square brackets")
    arguments = parser.parse_args()
    main(arguments.tables, arguments.samples, arguments.widths)
