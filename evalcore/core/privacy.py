"""Which values of a feature may be named in a table, an alert or a page. A rare one could point at a person."""

LEAST_NAMED_ROWS, LEAST_NAMED_SHARE = 20, 0.01
SIGNIFICANT_DIGITS = 3


def least_named_rows(total: float) -> float:
    """How many of `total` rows must have a value, or lie in a range, before it may be named."""
    return max(LEAST_NAMED_ROWS, LEAST_NAMED_SHARE * total)


def may_be_named(rows: float, total: float) -> bool:
    return rows >= least_named_rows(total)


def rounded(value: float) -> float:
    """A number without the digits that would tell which row it came from."""
    return float(f"{value:.{SIGNIFICANT_DIGITS}g}")
