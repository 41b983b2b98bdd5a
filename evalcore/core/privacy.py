"""Which values of a feature may be named in a table, an alert or a page. A rare one could point at a person."""

LEAST_NAMED_ROWS, LEAST_NAMED_SHARE = 20, 0.01
SIGNIFICANT_DIGITS = 3


def may_be_named(rows: float, total: float) -> bool:
    """Whether a value that so many of `total` rows have, or a range that so many lie in, is common enough to name."""
    return rows >= max(LEAST_NAMED_ROWS, LEAST_NAMED_SHARE * total)


def rounded(value: float) -> float:
    """A number without the digits that would tell which row it came from."""
    return float(f"{value:.{SIGNIFICANT_DIGITS}g}")
