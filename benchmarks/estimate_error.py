"""The error of the estimates made without labels, beside that of NannyML's CBPE on the same rows.

    uv run python benchmarks/estimate_error.py [--real FILE]

NannyML runs in an environment of its own, which uv builds. The error is the mean absolute difference between each
day's estimate and the value that its labels give.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

METRICS = ["roc_auc", "accuracy", "f1", "precision", "recall", "specificity"]
NANNYML = [
    "uv",
    "run",
    "--quiet",
    "--no-project",
    "--python",
    "3.11",
    "--with",
    "nannyml==0.13.1",
    "--with",
    "statsmodels",
    "python",
]
START, BASELINE_END = pd.Timestamp("2026-01-01", tz="UTC"), pd.Timestamp("2026-01-31", tz="UTC")
DAYS, ROWS_A_DAY, STREAMS = 90, 3000, 8

SHIFTS = {
    "Inputs move toward the boundary": lambda inputs, progress: inputs * (1 - 0.6 * progress),
    "Inputs drift upward": lambda inputs, progress: inputs + 1.2 * progress,
}
SCORES = {"calibrated": lambda log_odds: expit(log_odds), "overconfident": lambda log_odds: expit(1.8 * log_odds + 1)}


def simulated(rng, shift, as_score):
    """The outcome's relation to the inputs never changes: only the inputs do."""
    day = np.repeat(np.arange(DAYS), ROWS_A_DAY)
    log_odds = 2 * shift(rng.standard_normal(len(day)), np.clip((day - 30) / 60, 0, 1)) - 2
    label, predicted = rng.random(len(day)) < expit(log_odds), log_odds > -0.5
    columns = {"score": as_score(log_odds), "pred": predicted.astype(int), "label": label.astype(int)}
    return pd.DataFrame({"ts": START + pd.to_timedelta(day, "D"), **columns})


def real(path, zone):
    """The labelled rows, with their first month as the baseline."""
    rows = pd.read_parquet(path).dropna(subset="label").rename(columns={"prediction": "pred"})
    day = rows.timestamp.dt.tz_convert(zone).dt.tz_localize(None).dt.normalize()
    return rows.assign(ts=START + (day - day.min()), label=rows.label.astype(int))[["ts", "score", "pred", "label"]]


def cbpe(paths):
    os.environ.update(DO_NOT_TRACK="1", NML_DISABLE_USAGE_LOGGING="1")
    warnings.simplefilter("ignore")
    import nannyml

    for path in paths:
        rows = pd.read_parquet(path).sort_values("ts", ignore_index=True)
        estimator = nannyml.CBPE(
            metrics=METRICS,
            problem_type="classification_binary",
            y_true="label",
            y_pred="pred",
            y_pred_proba="score",
            timestamp_column_name="ts",
            chunk_period="D",
        ).fit(rows[rows.ts < BASELINE_END])
        result = estimator.estimate(rows[rows.ts >= BASELINE_END].drop(columns="label").reset_index(drop=True))
        table = result.filter(period="analysis").to_df()
        print(json.dumps({metric: list(table[metric, "value"]) for metric in METRICS}))


def compare(name, streams):
    from support.workspace import BASELINE, Workspace

    with tempfile.TemporaryDirectory() as folder:
        workspace = Workspace(folder)
        for number, rows in enumerate(streams):
            workspace.add(rows, name=f"m{number}", baseline=BASELINE)
        workspace.backfill(30, (streams[0].ts.max() - START).days + 1)
        ours = pd.concat([workspace.metrics(monitor=monitor) for monitor in workspace.config["monitors"]])
        paths = [monitor["predictions"]["file"] for monitor in workspace.config["monitors"].values()]
        lines = subprocess.run([*NANNYML, __file__, "--cbpe", *paths], check=True, stdout=subprocess.PIPE).stdout
    theirs = pd.concat([pd.DataFrame(json.loads(line)) for line in lines.splitlines()]).set_index(ours.index)
    errors = pd.DataFrame(
        {
            metric: [(guess - ours[metric]).abs().mean() for guess in (ours[f"estimated_{metric}"], theirs[metric])]
            for metric in METRICS
        }
    )
    cells = [
        f"{pair[0]:.4f} / {pair[1]:.4f}" for pair in (errors.roc_auc, errors.accuracy, errors.f1, errors.mean(axis=1))
    ]
    print("|", " | ".join([name, *cells]), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--real", help="a Parquet log with timestamp, score, prediction and label")
    parser.add_argument("--zone", default="America/New_York", help="of its days")
    parser.add_argument("--cbpe", nargs="+", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.cbpe:
        return cbpe(options.cbpe)
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    print("| evalcore / CBPE | ROC AUC | Accuracy | F1 | Mean of six metrics |\n|---|--:|--:|--:|--:|")
    if options.real:
        compare("Real days", [real(options.real, options.zone)])
    rng = np.random.default_rng(0)
    for name, shift in SHIFTS.items():
        for kind, as_score in SCORES.items():
            compare(f"{name}; {kind}", [simulated(rng, shift, as_score) for _ in range(STREAMS)])
    return None


if __name__ == "__main__":
    main()
