"""The stored checks: all those of whole windows, and the failed ones of segments."""

from collections import Counter
from typing import NamedTuple

import sqlalchemy as sa

from evalcore.checks.rule import BALANCE
from evalcore.checks.watching import DISTRUSTED
from evalcore.names import ALL, CheckStatus, Segment
from evalcore.report.history import History
from evalcore.reporting.tables import checks
from evalcore.wording import counted, sentence, title


class Check(NamedTuple):
    at: int
    segment: Segment
    name: str
    status: CheckStatus
    detail: str | None


def read_checks(history: History) -> list[Check]:
    columns = "segment", "segment_value", "check_name", "status", "detail"
    rows = history.read(checks, columns, sa.or_(checks.c.segment == ALL, checks.c.status == "breach"))
    return [Check(at, (column, value), *rest) for at, column, value, *rest in rows]


def check_title(name: str) -> str:
    return "Error balance" if name == BALANCE else sentence(title(name))


def distrusted_windows(found: list[Check]) -> list[int]:
    """Where recent labels have shown the estimates to be wrong."""
    return sorted({check.at for check in found if check.detail == DISTRUSTED})


def latest_balance_shift(history: History, found: list[Check]) -> str | None:
    shifts = [check for check in found if (check.name, check.status, check.segment[0]) == (BALANCE, "breach", ALL)]
    if not shifts:
        return None
    latest = max(shifts)
    return f"Latest shift, on {history.calendar.written(history.windows[latest.at].start)}: {latest.detail}."


def challenger_tally(history: History, found: list[Check]) -> str | None:
    compared = [check for check in found if (check.name, check.status) == ("challenger", "ok")]
    tally = Counter(str(check.detail).partition(":")[0] for check in compared if history.windows[check.at].is_sound)
    return "; ".join(f"{outcome} in {counted(n, 'window')}" for outcome, n in tally.most_common()) or None
