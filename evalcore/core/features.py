"""What all layers say of a feature."""

from typing import Literal

FeatureKind = Literal["numeric", "categorical"]
MOST_FEATURES = 500
FEATURE_FIGURES = ("missing", "unseen", "out_of_range", "mean", "psi", "js")
"""Each is a column of `evalcore_features` and, as in `amount.missing`, of a window's profile."""
INPUT_CHECK = "inputs"
"""The key of its finding is this name, a space and the feature."""


def profile_name(feature: str, figure: str) -> str:
    return f"{feature}.{figure}"
