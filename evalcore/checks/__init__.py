"""Summaries of windows in, verdicts out. Nothing here depends on how the windows were batched."""
