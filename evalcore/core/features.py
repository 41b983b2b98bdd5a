"""What all layers say of a feature."""

from collections.abc import Sequence
from typing import Literal

from evalcore.core.errors import nearest

FeatureKind = Literal["numeric", "categorical"]
MOST_FEATURES = 500
FEATURE_FIGURES = ("missing", "unseen", "out_of_range", "mean", "psi", "js")
"""Each is a column of `evalcore_features` and, as in `amount.missing`, of a window's profile."""
INPUT_CHECK = "inputs"
"""The key of its finding is this name, a space and the feature."""
UNREADABLE = "unreadable_feature"
"""The same for the finding that a feature's column is gone, or cannot be read."""


def profile_name(feature: str, figure: str) -> str:
    return f"{feature}.{figure}"


def unknown_feature_column(column: str, features: Sequence[str]) -> str | None:
    """Say what is wrong with the name of a profile's column, if it has a dot and is no figure of these features."""
    feature, dot, figure = column.rpartition(".")
    if not dot or (feature in features and figure in FEATURE_FIGURES):
        return None
    if column in features or feature in features:
        columns = [profile_name(column if column in features else feature, each) for each in FEATURE_FIGURES]
        return f"a window's profile has no column '{column}'. {nearest(column, columns)}"
    hint = nearest(feature, features) if features else "List it there."
    return f"'{column}' is about '{feature}', which is not among the `features`. {hint}"


def no_such_column(name: str) -> str:
    """The words by which a feature's stored problem says that its column is gone."""
    return f"has no column '{name}'"
