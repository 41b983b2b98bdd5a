"""What all layers say of a feature."""

from typing import Literal

FeatureKind = Literal["numeric", "categorical"]
MOST_FEATURES = 500
