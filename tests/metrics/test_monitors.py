"""Awkward classes and scores, and every kind of model, through the command."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk

import evalcore
from support import simulation
from support.simulation import day
from support.workspace import Workspace

SCORES = {"score": None, "scores": {name: f"p_{name}" for name in "abc"}}


def by_day(rng, changes):
    """A day of rows for each change."""
    rows = simulation.binary(rng, [400] * len(changes))
    return [change(rows[at * 400 : (at + 1) * 400].copy()) for at, change in enumerate(changes.values())]


class Days:
    """One monitor with a day for each awkward input."""

    changes = {
        "all negative": lambda rows: rows.assign(label=0),
        "stray labels": lambda rows: rows.assign(label=rows.label.where(rows.id % 10 > 0, 0.5)),
        "logged class": lambda rows: rows.assign(pred=1 - rows.pred),
        "other class": lambda rows: rows.assign(score=1 - rows.score),
        "deciles": lambda rows: rows.assign(score=np.ceil(rows.score * 10)),
        "percent": lambda rows: rows.assign(score=rows.score * 100),
        "margins": lambda rows: rows.assign(score=rows.score - 0.5),
        "bad scores": lambda rows: rows.assign(score=[np.nan, np.inf, -np.inf, *rows.score[3:]]),
        "tied": lambda rows: rows.assign(score=0.3),
        "no errors": lambda rows: rows.assign(pred=rows.label),
    }

    def __init__(self, folder):
        self.rows = dict(zip(self.changes, by_day(np.random.default_rng(2), self.changes), strict=True))
        self.workspace = Workspace(folder)
        self.workspace.add(pd.concat(self.rows.values()), {"threshold": 0.5})
        self.workspace.backfill(0, len(self.rows))

    def table(self, name, change):
        return self.workspace.table(name, window_start=self.rows[change].ts.iloc[0].floor("D"))

    def metrics(self, change):
        return self.table("metrics", change).set_index("metric")


@pytest.fixture(scope="module")
def days(tmp_path_factory):
    return Days(tmp_path_factory.mktemp("days"))


def test_labels_that_are_all_negative(days):
    found, rows = days.metrics("all negative"), days.rows["all negative"]
    assert len(days.table("confusion", "all negative")) == 4
    assert found.value[["roc_auc", "recall"]].isna().all() and found.reason[["roc_auc", "recall"]].notna().all()
    assert list(found.value[["specificity", "accuracy"]]) == pytest.approx([1 - rows.pred.mean()] * 2)


def test_a_label_outside_the_classes_is_left_out_counted_and_named(days):
    kept = days.rows["stray labels"].query("label != 0.5")
    assert days.table("windows", "stray labels").n_unknown_labels[0] == 40
    assert days.table("confusion", "stray labels").n.sum() == len(kept)
    assert days.table("checks", "stray labels").detail.str.contains("'0.5'").any()


def test_counts_come_from_the_logged_class_and_ranks_from_the_score(days):
    found, rows = days.metrics("logged class").value, days.rows["logged class"]
    assert found.accuracy == pytest.approx(sk.accuracy_score(rows.label, rows.pred))
    assert found.roc_auc == pytest.approx(sk.roc_auc_score(rows.label, rows.score))


def test_the_score_of_the_other_class_keeps_its_value_and_is_pointed_out(days):
    rows = days.rows["other class"]
    assert days.metrics("other class").value.roc_auc == pytest.approx(sk.roc_auc_score(rows.label, rows.score))
    assert days.table("checks", "other class").detail.str.contains("belongs to the other class").any()


@pytest.mark.parametrize("change", ["deciles", "percent", "margins"])
def test_scores_that_are_not_probabilities(days, change):
    found, rows = days.metrics(change), days.rows[change]
    assert found.value.roc_auc == pytest.approx(sk.roc_auc_score(rows.label, rows.score))
    calibration = found.loc[["log_loss", "brier", "ece"]]
    assert calibration.value.isna().all() and calibration.reason.str.contains("not probabilities").all()


def test_unusable_scores_are_counted_and_their_classes_still_count(days):
    rows = days.rows["bad scores"]
    assert days.table("windows", "bad scores").n_invalid_scores[0] == 3
    assert days.table("confusion", "bad scores").n.sum() == 400
    assert days.metrics("bad scores").value.roc_auc == pytest.approx(sk.roc_auc_score(rows.label[3:], rows.score[3:]))


def test_scores_that_all_tie(days):
    assert days.metrics("tied").value.roc_auc == 0.5
    assert list(days.table("lift", "tied").lift) == pytest.approx([1] * 12)


def test_no_errors(days):
    assert list(days.metrics("no errors").value[["mcnemar_p", "mcnemar_exact_p", "mcnemar_mid_p"]]) == [1, 1, 1]


@pytest.mark.parametrize("change", Days.changes)
def test_the_api_gives_what_the_monitor_stores(days, change):
    result = evalcore.evaluate(days.rows[change], actual="label", predicted="pred", score="score")
    assert_stored(result, days.table("metrics", change))
    assert days.table("windows", change).iloc[0][list(result.counts)].to_dict() == result.counts


def assert_stored(result, stored):
    keys, numbers = ["segment", "segment_value", "class_label", "metric"], ["value", "ci_low", "ci_high"]
    ours, theirs = (frame.set_index(keys).sort_index() for frame in (result.to_frame(), stored))
    pd.testing.assert_frame_equal(ours[numbers], theirs[numbers].astype(float), rtol=1e-9)
    assert list(ours.reason.fillna("")) == list(theirs.reason.fillna(""))


def test_a_model_that_predicts_one_class_scores_zero_and_breaches(workspace, rng):
    rows = simulation.binary(rng, [1000] * 11)
    rows.loc[10_000:, "pred"] = 0
    workspace.add(rows, baseline={"start": day(0), "end": day(10)})
    workspace.backfill(10, 11)
    assert list(workspace.metrics().iloc[0][["recall", "f1"]]) == [0, 0]
    assert workspace.statuses("recall") == ["breach"]


def test_one_error_after_a_perfect_baseline_is_no_breach(workspace, rng):
    rows = simulation.binary(rng, [1000] * 11).assign(pred=lambda rows: rows.label)
    rows.loc[10_500, "pred"] = 1 - rows.label[10_500]
    workspace.add(rows, {"score": None}, baseline={"start": day(0), "end": day(10)})
    workspace.backfill(10, 11)
    assert workspace.metrics().accuracy.iloc[0] == pytest.approx(0.999)
    assert workspace.breaches().empty


def test_spellings_and_names_of_classes_change_no_number(workspace, rng):
    rows = simulation.binary(rng, [300])

    def spelt(negatives, positives):
        def column(values):
            return np.where(values, rng.choice(positives, len(rows)), rng.choice(negatives, len(rows)))

        return rows.assign(label=column(rows.label), pred=column(rows.pred))

    workspace.add(rows)
    workspace.add(spelt(["0", "0.0", "false"], ["1", "1.0", "true"]), name="numbers")
    workspace.add(spelt(["No", "no ", "NO"], ["Yes", "yes ", "YES"]), name="words", positive=True)
    workspace.add(spelt(["zebra"], ["ant"]), name="renamed", positive="ant")
    workspace.backfill(0, 1)
    for monitor in ("numbers", "words", "renamed"):
        pd.testing.assert_frame_equal(workspace.metrics(monitor=monitor), workspace.metrics())


def test_text_labels_need_a_positive_class(workspace, rng):
    rows = simulation.binary(rng, [50])
    workspace.add(rows.assign(label=rows.label.map({0: "fine", 1: "fraud"}), pred="fine"))
    said = workspace.backfill(0, 1, expect=2)
    assert all(word in said for word in ("positive", "'fine'", "'fraud'"))


def test_a_declared_class_that_is_absent_or_never_predicted(workspace, rng):
    rows = simulation.multiclass(rng, [300]).replace({"pred": {"c": "a"}})
    workspace.add(rows, kind="multiclass", classes=list("abcd"))
    workspace.backfill(0, 1)
    assert len(workspace.table("confusion")) == 16
    never, absent = (workspace.metrics(class_label=label).iloc[0] for label in "cd")
    assert (never.recall, never.f1, absent.specificity) == (0, 0, 1)
    assert np.isnan([never.precision, absent.recall, absent.f1]).all()
    [average] = workspace.table("metrics", metric="f1_macro").itertuples()
    assert average.value == pytest.approx(sk.f1_score(rows.label, rows.pred, average="macro"))
    assert "3 of 4 classes" in average.reason and "'d'" in average.reason


def weighted_in_segments(rng, rows):
    return rows.assign(w=rng.gamma(2, size=len(rows)), shop=rng.choice(["north", "south", None], len(rows)))


def test_weights_costs_and_a_challenger(workspace, rng):
    rows = weighted_in_segments(rng, simulation.binary(rng, [2000])).assign(coin=rng.random(2000))
    costs, challenger = {"false_positive": 2, "false_negative": 50}, {"score": "coin", "threshold": 0.5}
    workspace.add(rows, {"weight": "w", "challenger": challenger}, costs=costs, segments=["shop"])
    workspace.backfill(0, 1)
    found = workspace.metrics().iloc[0]
    _, fp, fn, _ = sk.confusion_matrix(rows.label, rows.pred, sample_weight=rows.w).ravel()
    assert found.cost == pytest.approx(2 * fp + 50 * fn)
    assert found.challenger_roc_auc == pytest.approx(sk.roc_auc_score(rows.label, rows.coin, sample_weight=rows.w))
    assert "the champion is better" in workspace.table("checks", check_name="challenger").detail[0]
    options = {"weight": "w", "costs": costs, "challenger": challenger, "by": "shop"}
    result = evalcore.evaluate(rows, actual="label", predicted="pred", score="score", **options)
    assert_stored(result, workspace.table("metrics", segment=None))


def test_multiclass(workspace, rng):
    rows = weighted_in_segments(rng, simulation.multiclass(rng, [600]))
    rows.loc[0, "p_b"] = np.nan
    workspace.add(rows, SCORES | {"predicted": None, "weight": "w"}, kind="multiclass", segments=["shop"])
    workspace.backfill(0, 1)
    found, known = workspace.metrics().iloc[0], rows[1:]
    scores = known[list(SCORES["scores"].values())]
    assert found.f1_weighted == pytest.approx(
        sk.f1_score(known.label, known.pred, average="weighted", sample_weight=known.w)
    )
    assert found.brier == pytest.approx(sk.brier_score_loss(known.label, scores, sample_weight=known.w))
    assert set(workspace.table("lift").class_label) == set("abc")
    result = evalcore.evaluate(rows, actual="label", scores=SCORES["scores"], weight="w", by="shop")
    assert_stored(result, workspace.table("metrics", segment=None))


def test_the_classes_that_are_confused_more_than_before_are_named(workspace, rng):
    rows = simulation.multiclass(rng, [900] * 11)
    rows.loc[(rows.id >= 9000) & (rows.label == "b") & (rows.id % 2 == 0), "pred"] = "c"
    workspace.add(rows, kind="multiclass", baseline={"start": day(0), "end": day(10)})
    workspace.backfill(10, 11)
    assert workspace.breaches().detail.str.contains("b predicted as c").any()


def test_regression(workspace, rng):
    rows = weighted_in_segments(rng, simulation.regression(rng, [500])).assign(other=lambda rows: rows.label + 0.5)
    rows.loc[0, "label"], rows.loc[1, "pred"], rows.loc[2, "w"] = np.nan, np.inf, -1
    columns = {"weight": "w", "challenger": {"predicted": "other"}}
    workspace.add(rows, columns, kind="regression", segments=["shop"])
    workspace.backfill(0, 1)
    found, known = workspace.metrics().iloc[0], rows[3:]
    assert found.r2 == pytest.approx(sk.r2_score(known.label, known.pred, sample_weight=known.w))
    assert "the challenger is better" in workspace.table("checks", check_name="challenger").detail[0]
    result = evalcore.evaluate(rows, actual="label", predicted="pred", by="shop", **columns)
    assert_stored(result, workspace.table("metrics", segment=None))
