"""One simulated workload: its data, its configuration, and the ways to time it."""

import shutil
import sys
from dataclasses import dataclass, field
from pathlib import Path

import sqlalchemy as sa
import yaml
from logs import binary, day, write
from timing import timed

HERE, COMMAND = Path(__file__).parent, Path(sys.executable).with_name("evalcore")
COLUMNS = {"id": "id", "time": "ts", "score": "score", "predicted": "pred", "actual": "label"}
BASELINE_DAYS = 31


@dataclass
class Case:
    folder: Path
    name: str
    rows: int
    days: int = 365
    data: tuple = ("binary", binary)
    """A name for the files, and the function that makes the columns."""
    settings: dict = field(default_factory=dict)
    columns: dict = field(default_factory=dict)
    connections: dict = field(default_factory=dict)
    monitors: int = 1

    @property
    def file(self):
        return write(
            self.folder / f"{self.data[0]}-{self.rows}-{self.days}.parquet", self.data[1], self.rows, self.days
        )

    @property
    def place(self):
        return self.folder / "runs" / self.name

    @property
    def config(self):
        return self.place / "evalcore.yaml"

    def afresh(self):
        """With nothing stored."""
        shutil.rmtree(self.place, ignore_errors=True)
        self.place.mkdir(parents=True)
        predictions = {
            key: value for key, value in ({"file": str(self.file)} | COLUMNS | self.columns).items() if value
        }
        monitor = {"predictions": predictions, "baseline": {"start": day(0), "end": day(BASELINE_DAYS)}} | self.settings
        monitors = {f"m{number}": monitor for number in range(self.monitors)}
        self.config.write_text(yaml.safe_dump(self.connections | {"monitors": monitors}))
        if url := self.connections.get("warehouse", "").startswith("postgresql") and self.connections["warehouse"]:
            with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
                for table in set(sa.inspect(connection).get_table_names()) - {"predictions"}:
                    connection.exec_driver_sql(f"DROP TABLE {table}")
        return self

    def call(self, *arguments):
        return timed([COMMAND, *arguments, "--config", self.config])

    def backfill(self):
        """The whole command."""
        return self.afresh().call("backfill", "--start", day(0), "--end", day(self.days))

    def inside(self, interface, warmed_by=None, **environment):
        """From Python, perhaps after a small backfill in the same process."""
        small = warmed_by.afresh().config if warmed_by else "-"
        script = [sys.executable, HERE / "started.py", interface, small, self.afresh().config, day(0), day(self.days)]
        return timed(script, **environment)


def peer(tool, source):
    packages = {
        "nannyml": ["nannyml==0.13.1", "statsmodels", "sqlalchemy", "psycopg[binary]"],
        "evidently": ["evidently>=0.7,<0.8", "pandas<3", "pyarrow"],
        "by_hand": ["pandas", "pyarrow", "scikit-learn"],
    }
    environment = Path.home() / ".cache" / "evalcore-peers" / tool
    if not environment.exists():
        timed(["uv", "venv", "--quiet", "--python", "3.11", environment])
    timed(["uv", "pip", "install", "--quiet", "--compile-bytecode", "--python", environment, *packages[tool]])
    return timed([environment / "bin" / "python", HERE / "peers.py", tool, source, day(BASELINE_DAYS)])
