"""Ten simulated weeks of a fraud model, ending at the last midnight. Only the dates differ from day to day."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from importlib.resources import files
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
from scipy.special import expit, logit

from evalcore.core.calendar import DAY
from evalcore.core.errors import InputError

WAREHOUSE, RESULTS, REPORT = "warehouse.duckdb", "evalcore.db", "report.html"

_DAYS, _BASELINE_DAYS, _BAD_LOAD, _NEW_BROWSER, _BROKEN_FROM = 70, 28, (42, 43), 35, 60
_ROWS_A_DAY, _FRAUD_RATE, _THRESHOLD = 3000, 0.08, 0.3
_SEPARATIONS = np.array([1.9, 0.8, 0.8])
"""How far fraud lies from other payments, in standard deviations of device_risk, amount and account_days."""
_CHANNELS = {"web": 0.5, "mobile": 0.3, "store": 0.2}
_COUNTRIES = {"US": 0.45, "DE": 0.3, "BR": 0.25}


@dataclass(frozen=True)
class Story:
    """The demo's simulated data, and the moments at which the demo runs the monitor on it."""

    now: datetime

    def day(self, number: int) -> date:
        return self.now.astimezone(UTC).date() + timedelta(number - _DAYS)

    @property
    def scenes(self) -> list[tuple[str, str]]:
        """The moments at which the flow runs, and what has happened by each."""
        first_bad, after_bad = _BAD_LOAD[0], _BAD_LOAD[-1] + 1
        return [
            (str(self.day(first_bad)), "Four weeks are the baseline, and two healthy weeks follow."),
            (str(self.day(after_bad)), "A bad data load has left most payments of the last two days without a score."),
            (
                str(self.day(_BROKEN_FROM + 1)),
                "The load was mended. Since yesterday the mobile app sends no device_risk, and no label shows it yet.",
            ),
            (self.now.isoformat(timespec="seconds"), "Nobody has acted on the warning, and the labels have come in."),
        ]

    def set_up(self, config: Path) -> None:
        """Write the configuration and, beside it, the warehouse."""
        folder = config.parent
        for path in (config, *(folder / name for name in (WAREHOUSE, RESULTS, REPORT))):
            if path.exists() or path.is_symlink():
                raise InputError(
                    f"{path} exists, and is left as it is. Leave --config out, or name a new folder in it."
                )
        text = files(__package__).joinpath("evalcore.yaml").read_text(encoding="utf-8")
        try:
            folder.mkdir(parents=True, exist_ok=True)
            config.write_text(text.replace("START", str(self.day(0))).replace("END", str(self.day(_BASELINE_DAYS))))
        except OSError as error:
            raise InputError(f"Cannot write {config}: {error.strerror}. Name another place with --config.") from None
        with duckdb.connect(folder / WAREHOUSE) as warehouse:
            for name, table in self._tables().items():
                warehouse.from_arrow(table).create(name)

    def _tables(self) -> dict[str, pa.Table]:
        """Simulate the payments and their reviews. The scores are the exact probabilities until an input breaks."""
        rng = np.random.default_rng(7)
        day = np.repeat(np.arange(_DAYS), rng.poisson(_ROWS_A_DAY * rng.lognormal(0, 0.05, _DAYS)))
        channel, country = (rng.choice(list(mix), len(day), p=list(mix.values())) for mix in (_CHANNELS, _COUNTRIES))
        fraud = rng.random(len(day)) < _FRAUD_RATE
        evidence = rng.standard_normal((len(day), 3)) + np.outer(fraud, _SEPARATIONS)
        is_broken = (day >= _BROKEN_FROM) & (channel == "mobile")
        evidence[is_broken, 0] = 0  # the model takes a missing risk for an ordinary one
        score = expit(logit(_FRAUD_RATE) + (evidence - _SEPARATIONS / 2) @ _SEPARATIONS).round(5)
        # This drifts far, but the model ignores it, so nobody is told.
        is_updated = rng.random(len(day)) < np.interp(day, [_NEW_BROWSER, _NEW_BROWSER + 21], [0, 0.8])
        lost = np.isin(day, _BAD_LOAD) & (rng.random(len(day)) < 0.7)
        # Reviews are loaded at midnight, so the story is the same at any hour.
        reviewed = day + rng.choice([2, 3, 4], len(day), p=[0.7, 0.2, 0.1])
        ids = 1 + np.arange(len(day))
        payments = {
            "payment_id": ids,
            "scored_at": self._times(np.sort(day + rng.random(len(day)))),
            "channel": channel,
            "country": country,
            "device_risk": pa.array((30 + 10 * evidence[:, 0]).clip(0, 100).round(1), mask=is_broken),
            "amount": np.exp(3.5 + 0.8 * evidence[:, 1]).round(2),
            "account_days": np.exp(5.5 - 0.8 * evidence[:, 2]).astype(np.int64),
            "browser": np.where(is_updated, "v13", rng.choice(["v11", "v12"], len(day))),
            "p_fraud": pa.array(score, mask=lost),
            "flagged": (score >= _THRESHOLD) & ~lost,
        }
        reviews = pa.table({"payment_id": ids, "is_fraud": fraud, "decided_at": self._times(reviewed)})
        return {"payments": pa.table(payments), "reviews": reviews.filter(reviewed <= _DAYS)}

    def _times(self, days: np.ndarray) -> pa.Array:
        start = (self.day(0) - date(1970, 1, 1)).days * DAY
        return pa.array(start + (days * DAY).astype(np.int64), pa.timestamp("s", "UTC"))
