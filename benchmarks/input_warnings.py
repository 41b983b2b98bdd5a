"""False warnings of a broken input on real days, and how soon planted faults warn, with no labels after the baseline.

    uv run python benchmarks/input_warnings.py FILE [--streams 8] [--seed 0] [--holdout]

FILE is Parquet with the time `scheduled`, the outcome `label`, and a model's inputs. Each stream puts its days in a new
order, trains a model on the first ones, and takes the next as the baseline. Faults are planted before the model scores.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from support.simulation import START, day
from support.workspace import Workspace

TRAINING_DAYS, BASELINE_DAYS, DAYS_BEFORE, BROKEN_DAYS = 100, 28, 7, 7
LEAST_IMPORTANCE = 0.05
"""Faults are planted in features that are at least this important."""
FAULTS = {
    "missing in 25% of rows": ("", lambda values, chance: values.mask(chance < 0.25)),
    "missing in all rows": ("", lambda values, chance: values.mask(chance < 1)),
    "100 times as large": ("numeric", lambda values, chance: values * 100),
    "a hundredth as large": ("numeric", lambda values, chance: values / 100),
    "its commonest value in 50% of rows": ("", lambda values, chance: values.mask(chance < 0.5, values.mode()[0])),
    "its commonest value in all rows": ("", lambda values, chance: values.mask(chance < 1, values.mode()[0])),
    "every category spelled anew": ("categorical", lambda values, chance: values + "_v2"),
}


class Stream:
    def __init__(self, rows, rng, holdout):
        self.features, self.holdout = [name for name in rows if name not in ("scheduled", "label")], holdout
        dates, distinct = pd.factorize(rows.scheduled.dt.tz_convert("America/New_York").dt.date)
        rows = rows.assign(day=rng.permutation(len(distinct))[dates] - TRAINING_DAYS)
        texts = [name for name in self.features if not pd.api.types.is_numeric_dtype(rows[name])]
        self.known = {name: pd.Index(rows[name].dropna().unique()) for name in texts}
        training, self.rows = rows[rows.day < 0], rows[rows.day >= 0]
        self.model = HistGradientBoostingClassifier(
            max_iter=60, categorical_features=[name in texts for name in self.features], random_state=0
        ).fit(self._encoded(training), training.label)

    def _encoded(self, rows):
        codes = {name: known.get_indexer(rows[name]) for name, known in self.known.items()}
        return rows[self.features].assign(**codes).to_numpy(float)

    def judge(self, workspace, rows):
        """The rows of the check `inputs` for these rows, in place of any earlier ones."""
        rows = rows.assign(
            ts=START + pd.to_timedelta(rows.day, unit="D"),
            score=self.model.predict_proba(self._encoded(rows))[:, 1],
            label=rows.label.where(rows.day < BASELINE_DAYS),
        )
        baseline = {"start": day(0), "end": day(BASELINE_DAYS)}
        if self.holdout:
            baseline = {"file": workspace.save("holdout", rows[rows.day < BASELINE_DAYS].drop(columns="ts"))}
        workspace.add(rows, {"threshold": 0.5}, features=self.features, baseline=baseline)
        end = day(int(rows.day.max()) + 1)
        workspace.call("backfill", "--start", day(BASELINE_DAYS), "--end", end, "--allow-loss")
        checks = workspace.table("checks", check_name="inputs")
        return checks[checks.window_end <= end]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("--streams", type=int, default=8)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--holdout", action="store_true", help="give the baseline as rows with no times")
    options = parser.parse_args()
    rows, rng = pd.read_parquet(options.file), np.random.default_rng(options.seed)
    healthy, delays = [], {name: [] for name in FAULTS}
    for _ in range(options.streams):
        stream = Stream(rows, rng, options.holdout)
        with tempfile.TemporaryDirectory() as folder:
            workspace = Workspace(folder)
            checks = stream.judge(workspace, stream.rows)
            healthy.append(checks.status == "breach")
            print("".join(f"  false: {detail}\n" for detail in checks.detail[healthy[-1]]), end="", flush=True)
            features = workspace.table("features").groupby("feature").first()
            short = stream.rows[stream.rows.day < BASELINE_DAYS + DAYS_BEFORE + BROKEN_DAYS]
            for fault, (kind, plant) in FAULTS.items():
                fit = features.index[(features.importance >= LEAST_IMPORTANCE) & features.kind.str.startswith(kind)]
                if fit.empty:
                    continue
                name, is_late = rng.choice(fit), short.day >= BASELINE_DAYS + DAYS_BEFORE
                broken = plant(short[name], rng.random(len(short)))
                checks = stream.judge(workspace, short.assign(**{name: broken.where(is_late, short[name])}))[
                    DAYS_BEFORE:
                ]
                named = (checks.status == "breach") & checks.detail.fillna("").str.contains(f"{name} ")
                delays[fault].append(named.argmax() + 1 if named.any() else np.inf)
                if not named.iloc[0]:
                    print(f"  late: {name} ({features.importance[name]:.2f}) {fault}: {delays[fault][-1]}", flush=True)
    days = pd.concat(healthy)
    onsets = sum((each & ~each.shift(fill_value=False)).sum() for each in healthy)
    print(f"{days.sum()} of {len(days):,} healthy days in breach, in {onsets} stretches")
    print(f"{'fault':38}{'cases':>6}{'on day 1':>10}{'by day 3':>10}{'by day 7':>10}")
    for fault, found in delays.items():
        print(f"{fault:38}{len(found):6}" + "".join(f"{sum(each <= by for each in found):10}" for by in (1, 3, 7)))


if __name__ == "__main__":
    main()
