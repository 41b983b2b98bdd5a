"""Format 3: the figures of each feature. Nothing that is stored changes, and each step can be repeated."""

import sqlalchemy as sa
from alembic import op

revision = "3"
down_revision = "2"

_NAME = sa.String(200).with_variant(sa.String(200, "utf8mb4_bin"), "mysql", "mariadb")
_TEXT = sa.Text().with_variant(sa.Text(2**32 - 1, "utf8mb4_bin"), "mysql", "mariadb")
_WORD, _TIME = sa.String(32), sa.DateTime(timezone=True)


def upgrade() -> None:
    numbers = "missing", "unseen", "out_of_range", "mean", "psi", "js", "importance"
    table = op.create_table(
        "evalcore_features",
        sa.Column("monitor", _NAME, nullable=False),
        sa.Column("window_start", _TIME, nullable=False),
        sa.Column("window_end", _TIME, nullable=False),
        sa.Column("segment", _NAME, nullable=False),
        sa.Column("segment_value", _TEXT, nullable=False),
        sa.Column("feature", _NAME, nullable=False),
        sa.Column("kind", _WORD),
        sa.Column("n", sa.BigInteger, nullable=False),
        *[sa.Column(name, sa.Double) for name in numbers],
        *[sa.Column(name, _TEXT) for name in ("reason", "bins", "counts", "baseline_counts")],
        if_not_exists=True,
    )
    if not sa.inspect(op.get_bind()).get_indexes(table.name):
        op.create_index(f"{table.name}_by_window", table.name, ["monitor", "window_start"])
