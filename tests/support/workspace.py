"""A folder with a configuration, in which tests call the command and read the reporting tables."""

import contextlib
import io
import sys
from pathlib import Path

import pandas as pd
import sqlalchemy as sa
import yaml

from evalcore.config.loading import DEFAULT_CONFIG, read_project
from evalcore.core.errors import InputError
from evalcore_flows.cli import call
from support.simulation import day

ALL = "(all)"
BASELINE = {"start": day(0), "end": day(30)}
SHARED_TABLES = ("windows", "confusion", "metrics", "lift", "checks", "curves")
COMMAND = str(Path(sys.executable).with_name("evalcore"))


def load_project(path=DEFAULT_CONFIG, resolvers=None):
    """A configuration's settings. If it has any errors, they are raised together."""
    loaded = read_project(path, resolvers)
    if loaded.problems or loaded.project is None:
        raise InputError("\n".join(loaded.problems))
    return loaded.project


class Workspace:
    def __init__(self, folder, reporting=None):
        self.folder = Path(folder)
        self.folder.mkdir(exist_ok=True)
        self.config = {"reporting": reporting or f"sqlite:///{self.folder / 'results.db'}", "monitors": {}}

    def save(self, name, rows):
        path = self.folder / f"{name}.parquet"
        rows.to_parquet(path, index=False)
        return str(path)

    def add(self, rows, columns=None, name="m", **settings):
        """Add a monitor on a frame from `simulation`. A column given as None is left out."""
        found = {"id": "id", "time": "ts", "score": "score", "predicted": "pred", "actual": "label"}
        found = {key: column for key, column in found.items() if column in rows}
        predictions = {"file": self.save(name, rows)} | found | (columns or {})
        predictions = {key: value for key, value in predictions.items() if value is not None}
        self.config["monitors"][name] = {"predictions": predictions, **settings}

    def write_config(self):
        path = self.folder / "evalcore.yaml"
        path.write_text(yaml.safe_dump(self.config, allow_unicode=True, sort_keys=False), encoding="utf-8")
        return str(path)

    def command(self, *arguments):
        """For a process of its own."""
        return [COMMAND, *arguments, "--config", self.write_config()]

    def call(self, *arguments, expect=0):
        """Run the command in this process, and return what it printed."""
        said = io.StringIO()
        with contextlib.redirect_stdout(said), contextlib.redirect_stderr(said):
            status = call(self.command(*arguments)[1:])
        assert status == expect, said.getvalue()
        return said.getvalue()

    def run(self, on_day, expect=0):
        return self.call("run", "--now", day(on_day), expect=expect)

    def backfill(self, first_day, last_day, expect=0):
        return self.call("backfill", "--start", day(first_day), "--end", day(last_day), expect=expect)

    def read(self, table):
        engine = sa.create_engine(self.config["reporting"], poolclass=sa.NullPool)
        rows = pd.read_sql(f"SELECT * FROM evalcore_{table}", engine)
        times = [name for name in ("window_start", "window_end") if name in rows]
        return rows.assign(**{name: pd.to_datetime(rows[name], utc=True) for name in times})

    def table(self, name, **equal):
        """One per-window table; monitor `m` and whole windows unless told otherwise. None matches anything."""
        rows = self.read(name)
        for column, value in ({"monitor": "m", "segment": ALL} | equal).items():
            rows = rows if value is None else rows[rows[column] == value]
        return rows.sort_values("window_start", kind="stable").reset_index(drop=True)

    def metrics(self, column="value", **equal):
        """A row per window, a column per metric."""
        rows = self.table("metrics", **{"class_label": ALL} | equal)
        return rows.pivot(index="window_start", columns="metric", values=column).astype(float)

    def statuses(self, check, **equal):
        return list(self.table("checks", check_name=check, **equal).status)

    def breaches(self, **equal):
        return self.table("checks", **{"segment": None, "status": "breach"} | equal)


def assert_same_results(ours, theirs, ignoring=("definition", "baseline_id"), estimates=True):
    """Every per-window table of two workspaces holds the same rows."""
    for name in SHARED_TABLES:
        frames = [each.read(name).drop(columns=list(ignoring), errors="ignore") for each in (ours, theirs)]
        frames = frames if estimates else list(map(_without_estimates, frames))
        keys = [key for key in frames[0] if key in _KEYS]
        left, right = (frame.sort_values(keys).reset_index(drop=True).replace({None: float("nan")}) for frame in frames)
        pd.testing.assert_frame_equal(left, right, check_dtype=False, rtol=1e-9, atol=1e-12, obj=name)


def _without_estimates(rows):
    names = rows.get("metric", rows.get("check_name"))
    return rows.drop(columns="estimated", errors="ignore") if names is None else rows[~names.str.contains("estimate")]


_KEYS = [
    "monitor",
    "window_start",
    "segment",
    "segment_value",
    "class_label",
    "metric",
    "actual",
    "predicted",
    "depth",
    "check_name",
    "curve",
]
