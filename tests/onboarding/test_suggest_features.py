from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.special import logit

from evalcore.config.document import Loader
from evalcore.onboarding import suggest_features
from support import simulation
from support.simulation import day
from support.workspace import load_project


@pytest.fixture
def rows(rng):
    rows = simulation.binary(rng, [120] * 20, prevalence=0.3)
    return rows.assign(amount=(logit(rows.score) + rng.normal(0, 0.1, len(rows))).round(3))


@pytest.fixture
def features(evalcore):
    def proposed(rows, *flags, file="log.parquet"):
        rows.to_csv(file, index=False) if file.endswith(".csv") else rows.to_parquet(file)
        evalcore("init", file, *flags)
        [monitor] = yaml.load(Path("evalcore.yaml").read_text(encoding="utf-8"), Loader)["monitors"].values()
        return monitor.get("features")

    return proposed


@pytest.mark.parametrize("file", ["log.csv", "log.parquet"])
def test_inputs_are_proposed_and_all_else_is_left_out(features, evalcore, rows, rng, file):
    n, number = len(rows), rows.id.astype(str)
    inputs = {
        "credit_score": rng.integers(300, 850, n),
        "income": rng.choice(10**8, n, replace=False),
        "merchant": [f"m{code}" for code in rng.integers(0, 60, n)],
        "has_phone": rng.random(n) < 0.5,
        "email_domain": [f"d{code}.example" for code in rng.integers(0, 40, n)],
        "promo": np.where(rng.random(n) < 0.1, 1, np.nan),
    }
    others = {
        "customer_id": rng.integers(0, 50, n),
        "position": np.arange(n),
        "ref": "r" + number,
        "signup": (rows.ts - pd.to_timedelta(rng.integers(0, 50, n), unit="D")).dt.strftime("%Y-%m-%d"),
        "updated_at": 1_700_000_000 + rng.integers(0, 100, n),
        "month": rng.integers(1, 3, n),
        "note": "called about order " + number,
        "currency": "EUR",
        "empty": np.nan,
        "contact": [f"u{code}@example.com" for code in rng.integers(0, 50, n)],
        "lastName": [f"n{code}" for code in rng.integers(0, 50, n)],
        "phone_number": rng.integers(0, 50, n),
        "refund": np.where(rows.label == 1, rng.exponential(size=n), np.nan),
        "days_late": np.where(rows.label == 1, 15, -15) + rng.uniform(-15, 15, n),
        "correct": rows.label == rows.pred,
        "margin": logit(rows.score),
        "decile": (rows.score * 10).astype(int),
        "band": [f"b{code}" for code in (rows.score * 50).astype(int)],
        "confidence": np.maximum(rows.score, 1 - rows.score),
    }
    assert features(rows.assign(**inputs, **others), file=file) == ["amount", *inputs]
    comment = " ".join(Path("evalcore.yaml").read_text().replace("#", "").split())
    assert "refund, days_late, correct (like the label)" in comment
    said = evalcore("check", "--now", day(20))
    assert "4 numeric features: 'amount', 'credit_score', 'income', 'promo'" in said
    assert "3 categorical features: 'merchant', 'has_phone', 'email_domain'" in said
    assert "final" in evalcore("run", "--now", day(20))


def test_a_flag_that_only_flagged_rows_have_is_an_input(features, rows, rng):
    assert features(rows.assign(foreign=rows.pred * rng.integers(0, 2, len(rows)))) == ["amount", "foreign"]


def test_a_regressions_errors_are_left_out_but_its_strongest_input_is_not(features, rng):
    rows = simulation.regression(rng, [120] * 20)
    error = rows.pred - rows.label
    lag = rows.pred + rng.normal(0, 0.05 * rows.pred.std(), len(rows))
    assert features(rows.assign(lag=lag, miss=error, size=error.abs(), revenue=3 * rows.label)) == ["lag"]


def test_a_leak_is_seen_through_a_separate_table_of_labels(features, rows):
    rows[["id", "label"]].to_parquet("labels.parquet")
    assert features(rows.rename(columns={"label": "refunded"}), "--labels", "labels.parquet") == ["amount"]


def test_an_open_question_about_the_positive_class_does_not_lose_the_list(features, rows):
    names = {0: "ok", 1: "fraud"}
    assert features(rows.assign(label=rows.label.map(names), pred=rows.pred.map(names))) == ["amount"]
    assert "positive: ???" in Path("evalcore.yaml").read_text()


@pytest.mark.parametrize("copies", [1, 4])
def test_names_that_need_quoting(features, rows, rng, copies):
    names = ["a, b", "x: y", "#1 [kg]", "null", "1.0", "on", 'say "hi"', "${HOME}", "größe", "geo.city", "50%"]
    names += [f"{name} {copy}" for copy in range(1, copies) for name in names]
    features(rows.assign(**{name: rng.normal(size=len(rows)) for name in names}))
    assert load_project(Path("evalcore.yaml")).monitors["log"].features == ["amount", *names]


def test_of_too_many_those_most_tied_to_the_score_are_kept(features, rows, rng, monkeypatch):
    monkeypatch.setattr(suggest_features, "MOST_FEATURES", 3)
    monkeypatch.setattr(suggest_features, "COLUMNS_AT_ONCE", 3)
    noise = pd.DataFrame(rng.normal(size=(len(rows), 7))).add_prefix("x")
    kept = features(rows.join(noise.assign(x2=noise.x2 + rows.amount, x6=noise.x6 - rows.amount)))
    assert kept == ["amount", "x2", "x6"]


def test_a_file_of_more_columns_than_can_be_converted_at_once(features, rows):
    unused = pd.DataFrame(0.0, rows.index, [f"x{index}_id" for index in range(1300)])
    assert features(unused.join(rows)) == ["amount"]


def test_a_log_with_no_other_columns_gets_no_list(features, rows):
    assert features(rows.drop(columns="amount")) is None


def test_check_names_each_feature_that_cannot_be_read(workspace, rows):
    holdout = workspace.save("holdout", rows.drop(columns="amount"))
    workspace.add(rows.assign(born=rows.ts), features=["amount", "amont", "born"], baseline={"file": holdout})
    said = workspace.call("check", "--now", day(20), expect=2)
    assert "no column 'amont'. Did you mean 'amount'?" in said
    assert "holds times" in said
    assert "'amount' has nothing to be compared with" in said
