"""Format 2: the settings behind each digest, and what lets edits apply forward and incidents end.

No figure is changed, and only empty windows in the future are removed. Each step can be repeated, because on MySQL a
migration that was killed is not rolled back, and the next one has to finish it. What needs the configuration is left
to `store.format_1.adopt`.
"""

import json
from datetime import UTC, datetime
from itertools import groupby
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"

_NAME = sa.String(200).with_variant(sa.String(200, "utf8mb4_bin"), "mysql", "mariadb")
_TEXT = sa.Text().with_variant(sa.Text(2**32 - 1, "utf8mb4_bin"), "mysql", "mariadb")
_WORD, _TIME = sa.String(32), sa.DateTime(timezone=True)


def upgrade() -> None:
    op.create_table(
        "evalcore_settings",
        sa.Column("monitor", _NAME, primary_key=True),
        sa.Column("kind", _WORD, primary_key=True),
        sa.Column("digest", _WORD, primary_key=True),
        sa.Column("first_used_at", _TIME, nullable=False),
        sa.Column("content", _TEXT, nullable=False),
        sa.Column("classes", _TEXT),
        if_not_exists=True,
    )
    op.create_table(
        "evalcore_baseline_measurements",
        sa.Column("monitor", _NAME, primary_key=True),
        sa.Column("baseline_id", _WORD, primary_key=True),
        sa.Column("definition", _WORD, primary_key=True),
        sa.Column("content", _TEXT, nullable=False),
        if_not_exists=True,
    )
    _add_columns(
        "evalcore_monitors",
        sa.Column("policy", _WORD),
        sa.Column("baseline_source", _WORD),
        sa.Column("baseline_reviewed", _WORD),
        sa.Column("baseline_fault", _TEXT),
        sa.Column("owner", _TEXT),
        sa.Column("label_arrivals", _TEXT),
    )
    _add_columns(
        "evalcore_ledger",
        sa.Column("policy", _WORD),
        sa.Column("lost_rows", sa.BigInteger),
        sa.Column("lost_labels", sa.BigInteger),
        sa.Column("rejected_fingerprint", _WORD),
    )
    _add_columns("evalcore_incidents", sa.Column("ending", _WORD))
    _add_columns("evalcore_notifications", sa.Column("destination", _WORD), sa.Column("abandoned_at", _TIME))
    # These rows held no results. They marked a gap as due, which a gap now is by itself.
    op.execute("DELETE FROM evalcore_ledger WHERE definition = ''")
    _mend_baselines()
    _remove_the_future()


def _mend_baselines() -> None:
    """Let runs take a baseline again that was frozen with no labels, and keep one of a discarded definition retired."""
    names = "monitor", "number", "definition", "frozen", "applies_from", "content"
    baselines = sa.table("evalcore_baselines", *map(sa.column, names))
    connection = op.get_bind()
    rows = connection.execute(baselines.select().order_by(baselines.c.monitor, baselines.c.number)).all()
    for monitor, group in groupby(rows, lambda row: row.monitor):
        *earlier, last = group
        update, content = baselines.update().where(baselines.c.monitor == monitor), json.loads(last.content)
        labelled_classes = 2 if content["confusion"] is None else sum(map(any, content["confusion"]))
        if not content["pooled"]["profile"]["n_labelled"] or labelled_classes < 2:
            connection.execute(update.where(baselines.c.number == last.number).values(frozen=sa.false()))
        # Format 1 looked only at the baselines of the latest definition, the first of which served all earlier windows.
        first = next(row for row in [*earlier, last] if row.definition == last.definition)
        if first.number > 1:
            connection.execute(update.where(baselines.c.number == first.number).values(applies_from=None))


def _remove_the_future() -> None:
    """Remove what a run dated in the future left, which format 1 allowed.

    Its empty windows, and the outage that it saw, would hide real ones.
    """
    connection, now = op.get_bind(), datetime.now(UTC)
    ledger = sa.table(
        "evalcore_ledger", sa.column("monitor"), sa.column("window_end", _TIME), sa.column("n_predictions")
    )
    last_with_rows = sa.func.max(sa.case((ledger.c.n_predictions > 0, ledger.c.window_end)))
    is_future = sa.select(ledger.c.monitor, last_with_rows).where(ledger.c.window_end > now)
    incidents = sa.table("evalcore_incidents", *map(sa.column, ("monitor", "incident_key", "resolved_at", "content")))
    for monitor, kept_until in connection.execute(is_future.group_by(ledger.c.monitor)).all():
        for name in ("windows", "confusion", "metrics", "lift", "checks", "curves", "ledger"):
            table = sa.table(f"evalcore_{name}", sa.column("monitor"), sa.column("window_end", _TIME))
            connection.execute(
                table.delete().where(table.c.monitor == monitor, table.c.window_end > (kept_until or now))
            )
        is_open = incidents.c.monitor == monitor, incidents.c.resolved_at.is_(None)
        for row in connection.execute(incidents.select().where(*is_open)).all():
            content = json.loads(row.content)
            content["breached"] = {source: min(at, int(now.timestamp())) for source, at in content["breached"].items()}
            this = incidents.update().where(*is_open, incidents.c.incident_key == row.incident_key)
            connection.execute(this.values(content=json.dumps(content)))


def _add_columns(table: str, *columns: sa.Column[Any]) -> None:
    present = {column["name"] for column in sa.inspect(op.get_bind()).get_columns(table)}
    for column in columns:
        if column.name not in present:
            op.add_column(table, column)
