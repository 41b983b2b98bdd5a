"""The wording and the cutting to size that channels share."""

from collections.abc import Iterable


def by_label(facts: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Facts as an object. Those that share a label become lines of one value."""
    merged: dict[str, str] = {}
    for label, value in facts:
        merged[label] = f"{merged[label]}\n{value}" if label in merged else value
    return merged
