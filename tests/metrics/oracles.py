"""Every figure again: by scikit-learn, statsmodels or SciPy where they have it, else by the naive formula."""

from functools import cache
from itertools import combinations, permutations

import numpy as np
from scipy import stats
from scipy.spatial.distance import jensenshannon
from sklearn import metrics as sk
from statsmodels.stats.contingency_tables import mcnemar

from evalcore.analyzers.run import fit_score_references
from evalcore.config.kinds import BINARY, MULTICLASS
from evalcore.core.names import ALL
from metrics.cases import COSTS, baseline_of, sample_of

NAN = np.nan


def over(dividend, divisor):
    return dividend / divisor if divisor else NAN


def mean(values, weights=None):
    """Of the values that are defined."""
    values = np.asarray(values, float)
    weights = np.ones(len(values)) if weights is None else np.asarray(weights)
    return over(np.nansum(values * weights), weights[~np.isnan(values)].sum())


def ratios(matrix):
    return _ratios(*matrix.ravel())


@cache
def _ratios(tn, fp, fn, tp):
    rows = tn + fp + fn + tp
    recall, specificity, precision, npv = over(tp, tp + fn), over(tn, tn + fp), over(tp, tp + fp), over(tn, tn + fn)

    def by(function, defined):
        return function([0, 0, 1, 1], [0, 1, 0, 1], sample_weight=[tn, fp, fn, tp]) if defined else NAN

    return {
        "accuracy": by(sk.accuracy_score, rows),
        "misclassification_rate": by(sk.zero_one_loss, rows),
        "precision": by(sk.precision_score, tp + fp),
        "recall": by(sk.recall_score, tp + fn),
        "f1": by(sk.f1_score, tp + fp + fn),
        "jaccard": by(sk.jaccard_score, tp + fp + fn),
        "balanced_accuracy": by(sk.balanced_accuracy_score, (tp + fn) * (tn + fp)),
        "mcc": by(sk.matthews_corrcoef, (tp + fn) * (tn + fp) * (tp + fp) * (tn + fn)),
        "kappa": by(sk.cohen_kappa_score, fp + fn + tp * tn),
        "specificity": specificity,
        "npv": npv,
        "fdr": 1 - precision,
        "false_omission_rate": 1 - npv,
        "fpr": 1 - specificity,
        "fnr": 1 - recall,
        "informedness": recall + specificity - 1,
        "markedness": precision + npv - 1,
        "lr_positive": over(recall, 1 - specificity),
        "lr_negative": over(1 - recall, specificity),
        "diagnostic_odds_ratio": over(tp * tn, fp * fn),
        "prevalence": over(tp + fn, rows),
        "predicted_positive_rate": over(tp + fp, rows),
        "lift": over(precision, over(tp + fn, rows)),
    }


def discordance(b, c):
    if not b + c:
        return {"mcnemar_statistic": NAN, "mcnemar_p": 1, "mcnemar_exact_p": 1, "mcnemar_mid_p": 1}
    plain, exact = (mcnemar([[0, b], [c, 0]], exact=exact, correction=False) for exact in (False, True))
    mid = 2 * stats.binom.cdf(min(b, c), b + c, 0.5) - stats.binom.pmf(min(b, c), b + c, 0.5)
    return {
        "mcnemar_statistic": plain.statistic,
        "mcnemar_p": plain.pvalue,
        "mcnemar_exact_p": exact.pvalue,
        "mcnemar_mid_p": min(mid, 1),
    }


def balance(matrix):
    """For unweighted counts, but for `fn_share`."""
    (tn, fp), (fn, tp) = np.round(matrix)
    found = discordance(fn, fp) | {"mcnemar_correct_p": discordance(tp, tn)["mcnemar_p"]}
    return found | {"fn_share": over(matrix[1][0], matrix[1][0] + matrix[0][1])}


def ranking(is_positive, score, weight):
    if not is_positive.any() or is_positive.all():
        found = dict.fromkeys(("roc_auc", "top_weighted_auc", "ks", "roc_auc_error_bound"), NAN)
        return found | {"average_precision": 1 if is_positive.any() else NAN}
    fpr, tpr, _ = sk.roc_curve(is_positive, score, sample_weight=weight)
    pairs = np.outer(weight[is_positive], weight[~is_positive])
    outscored = np.average(
        (np.sign(score[is_positive][:, None] - score[~is_positive]) + 1) / 2, 1, weight[~is_positive]
    )
    return {
        "top_weighted_auc": np.average((2 * outscored + outscored**8) / 3, weights=weight[is_positive]),
        "roc_auc": sk.roc_auc_score(is_positive, score, sample_weight=weight),
        "average_precision": sk.average_precision_score(is_positive, score, sample_weight=weight),
        "ks": np.abs(tpr - fpr).max(),
        "roc_auc_error_bound": pairs[score[is_positive][:, None] == score[~is_positive]].sum() / pairs.sum() / 2,
    }


def ece(outcome, score, weight):
    bins = np.searchsorted(np.linspace(0, 1, 11)[1:-1], score)
    return sum(abs(((score - outcome) * weight)[bins == each].sum()) for each in range(10)) / weight.sum()


def calibration(is_positive, score, weight):
    if score.min() < 0 or score.max() > 1:
        return dict.fromkeys(("log_loss", "brier", "ece"), NAN)
    return {
        "log_loss": sk.log_loss(is_positive, score, sample_weight=weight, labels=[False, True]),
        "brier": sk.brier_score_loss(is_positive, score, sample_weight=weight, pos_label=True),
        "ece": ece(is_positive, score, weight),
    }


def overall(found, prefix=""):
    return {(prefix + name, ALL): value for name, value in found.items()}


def _matrix(rows, model, weight):
    known = (rows.actual >= 0) & (model.predicted >= 0)
    labels = range(len(rows.classes))
    return sk.confusion_matrix(rows.actual[known], model.predicted[known], sample_weight=weight[known], labels=labels)


def _scored(rows, model, weight):
    known = (rows.actual >= 0) & ~np.isnan(model.scores[:, 0]) & (weight > 0)
    return rows.actual[known], model.scores[known], weight[known]


def of_binary(rows, model, weight):
    matrix, (actual, scores, weight) = _matrix(rows, model, weight), _scored(rows, model, weight)
    cost = matrix[0, 1] * COSTS["false_positive"] + matrix[1, 0] * COSTS["false_negative"]
    scored = actual == 1, scores[:, 0], weight
    return overall(ratios(matrix) | balance(matrix) | {"cost": cost} | ranking(*scored) | calibration(*scored))


def _against_rest(matrix):
    actual, predicted = np.indices(matrix.shape).reshape(2, -1)
    return sk.multilabel_confusion_matrix(actual, predicted, sample_weight=matrix.ravel())


def _per_class(classes, each, support):
    found = {(name, label): value for label, one in zip(classes, each, strict=True) for name, value in one.items()}
    for name in each[0]:
        values = [one[name] for one in each]
        found |= overall({f"{name}_macro": mean(values), f"{name}_weighted": mean(values, support)})
    return found


def _of_matrix(matrix, classes):
    cuts, codes = _against_rest(matrix), range(len(classes))
    found = _per_class(classes, [ratios(cut) for cut in cuts], matrix.sum(1))
    pairs = [ratios(matrix[np.ix_(pair, pair)]) for pair in permutations(codes, 2)]
    for name, micro in ratios(cuts.sum(0)).items():
        found |= overall({f"{name}_micro": micro, f"{name}_ovo": mean([pair[name] for pair in pairs])})
    for label, cut in zip(classes, cuts, strict=True):
        found |= {(name, label): value for name, value in balance(cut).items()}
    tests = {(a, b): discordance(round(matrix[a, b]), round(matrix[b, a])) for a, b in combinations(codes, 2)}
    for (a, b), test in tests.items():
        seen = matrix[np.ix_((a, b), (a, b))].any()
        found |= {(name, f"{classes[a]} vs {classes[b]}"): value if seen else NAN for name, value in test.items()}
    confused = [test["mcnemar_statistic"] for test in tests.values() if not np.isnan(test["mcnemar_statistic"])]
    cells, weight = np.indices(matrix.shape).reshape(2, -1), {"sample_weight": matrix.ravel()}
    varied = min(np.count_nonzero(matrix.sum(axis)) for axis in (0, 1)) > 1
    whole = {
        "accuracy": sk.accuracy_score(*cells, **weight),
        "misclassification_rate": sk.zero_one_loss(*cells, **weight),
        "balanced_accuracy": sk.balanced_accuracy_score(*cells, **weight),
        "kappa": sk.cohen_kappa_score(*cells, **weight),
        "mcc": sk.matthews_corrcoef(*cells, **weight) if varied else NAN,
        "bowker_statistic": sum(confused) if confused else NAN,
        "bowker_p": stats.chi2.sf(sum(confused), len(confused)) if confused else 1,
    }
    return found | overall(whole)


def of_multiclass(rows, model, weight):
    found, codes = _of_matrix(_matrix(rows, model, weight), rows.classes), range(len(rows.classes))
    actual, scores, weight = _scored(rows, model, weight)
    columns = [(actual == code, scores[:, code], weight) for code in codes]
    support = [weight[actual == code].sum() for code in codes]
    found |= _per_class(rows.classes, [ranking(*column) | calibration(*column) for column in columns], support)
    pairs = [(code, np.isin(actual, (code, other))) for code, other in permutations(codes, 2)]
    aucs = [ranking(*[part[among] for part in columns[code]])["roc_auc"] for code, among in pairs]
    joint = dict.fromkeys(("log_loss", "brier", "ece"), NAN)
    if scores.min() >= 0 and abs(mean(scores.sum(1), weight) - 1) <= 0.02:
        joint = {
            "log_loss": sk.log_loss(actual, scores, sample_weight=weight, labels=codes),
            "brier": sk.brier_score_loss(actual, scores, sample_weight=weight, labels=codes),
            "ece": ece(scores.argmax(1) == actual, scores.max(1), weight),
        }
    return found | overall(joint | {"roc_auc_ovo": mean(aucs)})


def of_regression(rows, model, weight):
    known = ~np.isnan(rows.actual + model.predicted) & (weight > 0)
    actual, predicted, weight = rows.actual[known], model.predicted[known], weight[known]

    def by(function, among=slice(None)):
        return function(actual[among], predicted[among], sample_weight=weight[among])

    found = {
        "mae": by(sk.mean_absolute_error),
        "mse": by(sk.mean_squared_error),
        "rmse": by(sk.root_mean_squared_error),
        "bias": mean(predicted - actual, weight),
        "r2": by(sk.r2_score) if np.ptp(actual) else NAN,
        "mape": by(sk.mean_absolute_percentage_error, actual != 0) if actual.any() else NAN,
    }
    return overall(found)


def delong_variance(actual, differences):
    """Of the mean, over classes, of a signed sum of AUCs: `differences` has each class's signs and scores."""
    pulls = []
    for code, signed in differences.items():
        positive, pull = actual == code, np.zeros(len(actual))
        if positive.any() and not positive.all():
            wins = sum(sign * (np.sign(s[positive][:, None] - s[~positive]) + 1) / 2 for sign, s in signed)
            for side, placements in ((positive, wins.mean(1)), (~positive, wins.mean(0))):
                pull[side] = (placements - wins.mean()) / np.sqrt(max(side.sum() * (side.sum() - 1), 1))
            pulls.append(pull)
    return (np.mean(pulls, axis=0) ** 2).sum() if pulls else NAN


def paired(rows, weight):
    """The tests are for unweighted rows."""
    old, new, actual = rows.champion, rows.challenger, rows.actual
    if not rows.classes:
        extra = np.abs(new.predicted - actual) - np.abs(old.predicted - actual)
        p = stats.ttest_1samp(extra[~np.isnan(extra)], 0).pvalue if np.nansum(extra) else 1
        return {"mae_difference": mean(extra, weight), "paired_t_p": p}
    both = (actual >= 0) & (old.predicted >= 0) & (new.predicted >= 0)
    gain = ((new.predicted == actual).astype(int) - (old.predicted == actual))[both]
    found = {
        "accuracy_difference": mean(gain, weight[both]),
        "mcnemar_p": discordance((gain > 0).sum(), (gain < 0).sum())["mcnemar_p"],
    }
    both = (actual >= 0) & ~np.isnan(old.scores[:, 0] + new.scores[:, 0]) & (weight > 0)
    codes = [1] if rows.kind is BINARY else range(len(rows.classes))
    signed = {code: [(1, new.scores[both, at]), (-1, old.scores[both, at])] for at, code in enumerate(codes)}
    difference = mean(
        [
            sum(sign * ranking(actual[both] == code, score, weight[both])["roc_auc"] for sign, score in signed[code])
            for code in codes
        ]
    )
    p = 2 * stats.norm.sf(abs(difference) / np.sqrt(delong_variance(actual[both], signed))) if difference else 1
    return found | {"roc_auc_difference": difference, "delong_p": p}


def _outputs(rows):
    return rows.champion.scores.T if rows.classes else [rows.champion.predicted]


def drift(rows, weight, scales):
    """`score_psi` is for unweighted rows."""
    each = []
    for now, before, scale in zip(_outputs(rows), _outputs(baseline_of(rows)), scales, strict=True):
        known = ~np.isnan(now)
        counts = np.bincount(np.searchsorted(scale.deciles, now[known]), weight[known], 10)
        usual = np.bincount(np.searchsorted(scale.deciles, before), None, 10)
        padded = np.where(counts, counts, 0.5)
        psi = stats.entropy(padded, usual) + stats.entropy(usual, padded)
        each.append({"score_psi": psi, "score_js": jensenshannon(counts, usual, base=2)})
    found = overall({name: mean([one[name] for one in each]) for name in each[0]})
    return found | (_per_class(rows.classes, each, None) if len(each) > 1 else {})


def estimates(rows, weight, scales):
    """Each row counts as a positive by its chance, and as a negative by the rest."""
    known = ~np.isnan(rows.champion.scores[:, 0])
    scores, said, weight = rows.champion.scores[known].T, rows.champion.predicted[known], weight[known]
    chances = np.array([scale.calibrated_probability(score) for scale, score in zip(scales, scores, strict=True)])
    ranks = []
    for scale, score, chance in zip(scales, scores, chances, strict=True):
        mass = np.concatenate([chance * weight, (1 - chance) * weight])
        doubled = np.repeat([True, False], len(score)), np.tile(np.searchsorted(scale.edges, score), 2), mass
        ranks.append(ranking(*[part[mass > 0] for part in doubled]))
    predictions = (said[:, None] == np.arange(len(rows.classes))) * weight[:, None]
    if rows.kind is BINARY:
        return overall(ratios(np.vstack([1 - chances, chances]) @ predictions) | ranks[0], "estimated_")
    matrix = chances @ predictions
    found = _of_matrix(np.nan_to_num(matrix / matrix.sum(0)) * predictions.sum(0), rows.classes)
    found |= overall({"roc_auc_macro": mean([each["roc_auc"] for each in ranks])})
    return {(f"estimated_{name}", label): value for (name, label), value in found.items()}


def expected(rows):
    """By metric and class label. It may hold more than the product gives."""
    weight = np.ones(len(rows)) if rows.weight is None else rows.weight
    of_model = of_binary if rows.kind is BINARY else of_multiclass if rows.kind is MULTICLASS else of_regression
    found, theirs = (of_model(rows, model, weight) for model in (rows.champion, rows.challenger))
    found |= {(f"challenger_{name}", label): value for (name, label), value in theirs.items()}
    scales = fit_score_references(rows.kind.name, sample_of(baseline_of(rows)))
    found |= overall(paired(rows, weight), "challenger_") | drift(rows, weight, scales)
    if rows.classes:
        said = rows.champion.predicted
        for code, label in enumerate(rows.classes):
            share = mean(said[said >= 0] == code, weight[said >= 0])
            found["predicted_share", ALL if rows.kind is BINARY else label] = share
        for (name, label), value in estimates(rows, weight, scales).items():
            real = name.removeprefix("estimated_")
            found |= {(name, label): value, (f"{real}_estimate_error", label): value - found[real, label]}
            found[f"{name}_from_scores", label] = value
    else:
        known = ~np.isnan(rows.champion.predicted)
        errors = np.interp(rows.champion.predicted[known], scales[0].knots, scales[0].errors)
        estimate = mean(errors, weight[known])
        found |= overall({"estimated_mae": estimate, "mae_estimate_error": estimate - found["mae", ALL]})
    return found
