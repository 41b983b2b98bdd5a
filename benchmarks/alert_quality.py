"""False alarms and time to detect under default settings, through the command.

    uv run python benchmarks/alert_quality.py [--streams 40] [--seed 0] [--real FILE]

Each simulated stream has 30 baseline days, healthy days, and then a lasting drop. The rival is the rule that NannyML
uses by default: an alert when one of the headline metrics is more than three standard deviations from the mean of the
baseline's windows. "Fair" moves that band until the rival has 1% false alarms on the same healthy windows.
"""

import argparse
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from evalcore.alerts.incident import SOURCES, advance
from evalcore.core.verdict import Verdict
from evalcore.store.database import from_json
from support import simulation
from support.streams import wander
from support.workspace import BASELINE, Workspace

BASELINE_DAYS, HEALTHY_DAYS, DROPPED_DAYS = 30, 100, 40
RIVAL_METRICS = [
    "roc_auc",
    "f1",
    "precision",
    "recall",
    "specificity",
    "accuracy",
    "roc_auc_macro",
    "f1_macro",
    "mae",
    "rmse",
]
CLASSES = list("abcde")


@dataclass
class Stream:
    rows: pd.DataFrame
    settings: dict = field(default_factory=dict)
    columns: dict = field(default_factory=dict)
    holdout: pd.DataFrame | None = None
    healthy_days: int = HEALTHY_DAYS


def levels(healthy, dropped, per_day=1):
    return np.repeat([healthy, dropped], np.array([BASELINE_DAYS + HEALTHY_DAYS, DROPPED_DAYS]) * per_day)


def daily(rng, rows, dropped, wobble=0.0, **options):
    auc = levels(0.9, dropped)
    return simulation.binary(rng, np.resize(rows, len(auc)), auc + rng.normal(0, wobble, len(auc)), **options)


def one_shop_drops(rng):
    shops = [daily(rng, 200, 0.9 if shop else 0.8).assign(shop=shop) for shop in range(12)]
    return Stream(pd.concat(shops).drop(columns="id"), {"segments": ["shop"]})


def hourly(rng, wobble=0.0):
    auc = levels(0.9, 0.87, 24)
    traffic = rng.poisson(np.resize(120 + 90 * np.sin(np.arange(24) * np.pi / 12), len(auc)))
    auc = auc + np.repeat(rng.normal(0, wobble, len(auc) // 24), 24)
    return Stream(simulation.binary(rng, traffic, auc, length="1h"), {"window": "hour"})


def multiclass(rng):
    skill = levels(2.0, 1.9)
    rows = simulation.multiclass(rng, [1000] * len(skill), CLASSES, skill)
    return Stream(rows, {"kind": "multiclass"}, {"scores": {name: f"p_{name}" for name in CLASSES}})


def regression(rng):
    noise = levels(5.0, 5.5)
    rows = simulation.regression(rng, [500] * len(noise), noise)
    heavy_tails = np.sqrt(4 / rng.chisquare(4, len(rows)))
    return Stream(rows.assign(label=rows.pred + (rows.label - rows.pred) * heavy_tails), {"kind": "regression"})


def auc_wanders(rng):
    auc = levels(0.9, 0.87)
    return Stream(simulation.binary(rng, [3000] * len(auc), auc + wander(rng, len(auc), 0.008, 0.8)))


def base_rate_wanders(rng):
    steps = wander(rng, len(levels(0, 0)), 0.2, 0.9)
    return Stream(daily(rng, 3000, 0.88, prevalence=0.1 * np.exp(np.r_[0, steps[1:]])))


def weekly_cycle(rng):
    auc = levels(0.9, 0.88)
    is_weekend = np.arange(len(auc)) % 7 > 4
    auc += np.where(is_weekend, -0.025, 0.01)
    return Stream(simulation.binary(rng, [3000] * len(auc), auc, np.where(is_weekend, 0.16, 0.1)))


def undated(rng):
    return Stream(daily(rng, 3000, 0.87, 0.008), holdout=simulation.binary(rng, [20_000]).drop(columns="ts"))


SCENARIOS = {
    "2,000 rows a day; AUC 0.90 to 0.88": lambda rng: Stream(daily(rng, 2000, 0.88)),
    "200 rows a day; to 0.84": lambda rng: Stream(daily(rng, 200, 0.84)),
    "Weekends at a tenth; to 0.88": lambda rng: Stream(daily(rng, [2000] * 5 + [200] * 2, 0.88)),
    "Days that differ; to 0.88": lambda rng: Stream(daily(rng, 5000, 0.88, 0.008)),
    "1% positives; to 0.85": lambda rng: Stream(daily(rng, 3000, 0.85, prevalence=0.01)),
    "1 of 12 segments; to 0.80": one_shop_drops,
    "AUC wanders; to 0.87": auc_wanders,
    "The base rate wanders; to 0.88": base_rate_wanders,
    "A weekly cycle; to 0.88": weekly_cycle,
    "Hourly windows; to 0.87": hourly,
    "Hourly, days that differ; to 0.87": lambda rng: hourly(rng, 0.008),
    "5 classes; accuracy down 3 points": multiclass,
    "Regression, heavy tails; MAE up 10%": regression,
    "Undated baseline, days that differ; to 0.87": undated,
}


def shuffled_days(rows, zone, segments):
    """Real days in a random order are healthy by construction, with all of their real spread."""
    days = pd.factorize(rows.timestamp.dt.tz_convert(zone).dt.date)[0]

    def stream(rng):
        moved = simulation.START + pd.to_timedelta(rng.permutation(days.max() + 1)[days], "D")
        renamed = rows.rename(columns={"prediction": "pred"}).assign(ts=moved)
        return Stream(renamed, {"segments": segments}, healthy_days=days.max() + 1 - BASELINE_DAYS)

    return stream


def incidents_opened(verdicts):
    """As day-by-day runs would open them."""
    opened = 0
    for kind, sources in SOURCES.items():
        last, records = None, {source: [] for source in sources}
        for at, verdict in enumerate(verdicts):
            for source, record in records.items():
                if (opinion := getattr(verdict, source, None)) and opinion.status != "unknown":
                    record[:] = [(at, opinion), *record[:3]]
            last = advance(last, records, "m", kind, at, 1)
        opened += last.number if last else 0
    return opened


def watch(stream):
    """Per window after the baseline: whether it is healthy, whether it is in breach, and the rival's distance."""
    with tempfile.TemporaryDirectory() as folder:
        workspace = Workspace(folder)
        baseline = BASELINE if stream.holdout is None else {"file": workspace.save("holdout", stream.holdout)}
        workspace.add(stream.rows, stream.columns, baseline=baseline, **stream.settings)
        workspace.backfill(
            0 if stream.holdout is None else BASELINE_DAYS, (stream.rows.ts.max() - simulation.START).days + 1
        )
        metrics, breaches = workspace.metrics().filter(RIVAL_METRICS), workspace.breaches().window_start
        verdicts = workspace.read("ledger").set_index("window_start").verdict
    age = (metrics.index - simulation.START) / pd.Timedelta("1D")
    known, later = metrics[age < BASELINE_DAYS], age >= BASELINE_DAYS
    windows = pd.DataFrame({"day": age - BASELINE_DAYS - stream.healthy_days, "breach": metrics.index.isin(breaches)})[
        later
    ]
    windows["distance"] = ((metrics - known.mean()).abs() / known.std(ddof=0)).max(axis=1).to_numpy()[later]
    healthy = metrics.index[later][windows.day < 0]
    return windows, incidents_opened([from_json(Verdict, text) for text in verdicts[healthy]])


def score(streams, fires):
    """The share of healthy windows that alert, and the mean days from the drop to the end of the first that does."""
    length = streams[0].day.diff().min()
    healthy = np.concatenate([fires(windows)[windows.day < 0] for windows in streams])
    delays = [
        np.nan_to_num(windows.day[fires(windows) & (windows.day >= 0)].min(), nan=DROPPED_DAYS) for windows in streams
    ]
    dropped = (streams[0].day >= 0).any()
    return f"{healthy.mean():.2%}", f"{np.mean(delays) + length:.1f}" if dropped else "-"


def compare(name, make, rng, count):
    streams, incidents = zip(*[watch(make(rng)) for _ in range(count)], strict=True)
    years = sum(-windows.day.min() for windows in streams) / 365.25
    cells = [name, f"{sum(incidents) / years:.1f}", *score(streams, lambda windows: windows.breach)]
    distances = np.concatenate([windows.distance[windows.day < 0] for windows in streams])
    if np.isfinite(distances).any():
        fair = np.nanquantile(distances, 0.99)
        cells += [
            score(streams, lambda windows: windows.distance > 3)[0],
            score(streams, lambda windows: windows.distance > fair)[1],
        ]
    print("|", " | ".join([*cells, "-", "-"][:6]), "|", flush=True)


def trivial_shift(rng):
    rows = simulation.binary(rng, [500_000] * 30, np.repeat([0.9, 0.896], [10, 20]))
    with tempfile.TemporaryDirectory() as folder:
        workspace = Workspace(folder)
        workspace.add(rows, baseline={"start": simulation.day(0), "end": simulation.day(10)})
        workspace.backfill(10, 30)
        p = workspace.table("checks", check_name="roc_auc").p_value.min()
        print(
            f"\n500,000 rows a day, AUC down 0.004: {len(workspace.breaches())} breaches in 20 days (least p {p:.0e})"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--streams", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--real", help="a Parquet log with id, timestamp, score, prediction and label")
    parser.add_argument("--zone", default="America/New_York", help="of its days")
    parser.add_argument("--segments", nargs="*", default=["origin", "carrier"], help="of that log")
    options, scenarios = parser.parse_args(), dict(SCENARIOS)
    if options.real:
        for segments in ([], options.segments):
            name = f"Real days, shuffled{', with segments' * bool(segments)}"
            scenarios[name] = shuffled_days(pd.read_parquet(options.real), options.zone, segments)
    print("| Scenario | False incidents a year | Healthy windows in breach | Days to detect ", end="")
    print("| Rival: healthy windows | Fair rival: days |\n|---|--:|--:|--:|--:|--:|")
    rng = np.random.default_rng(options.seed)
    for name, make in scenarios.items():
        compare(name, make, rng, options.streams)
    trivial_shift(rng)


if __name__ == "__main__":
    main()
