"""Confusion matrices, and the four counts that are cut from them."""

from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from evalcore.metrics.arrays import Array, Floats
from evalcore.metrics.sample import Entries

TP, FP, FN, TN = range(4)
STEP = 1e-30
"""An imaginary step this small gives a formula's slope with no rounding error."""


@dataclass(frozen=True)
class Counts:
    cells: Floats
    """TP, FP, FN and TN along the first axis, weighted."""
    squares: Floats
    """Their sums of squared weights."""

    @cached_property
    def _unweighted(self) -> bool:
        return np.array_equal(self.cells, self.squares)

    @cached_property
    def padded(self) -> tuple[Array, Floats]:
        """The `nudged` cells and their squares, with half a row more in each, for cells that are nearly empty."""
        typical = self.squares.sum(0) / self.cells.sum(0)
        return nudged(self.cells + typical / 2), self.squares + typical**2 / 2

    @cached_property
    def balanced_size(self) -> Floats:
        """The effective rows times the variance of the label: near the count of a rare class."""
        prevalence, rows = self.share([TP, FN], [FP, TN])
        return rows * prevalence * (1 - prevalence)

    def share(self, hits: list[int], misses: list[int]) -> tuple[Floats, Floats]:
        """hits / (hits + misses), and the number of unweighted rows that would measure it as well."""
        if self._unweighted:
            part = added(self.cells, hits)
            total = part + added(self.cells, misses)
            return part / total, total
        return effective_share(*(added(part, side) for side in (hits, misses) for part in (self.cells, self.squares)))


def added(cells: Floats, chosen: list[int]) -> Floats:
    total: Floats = reduce(np.add, [cells[cell] for cell in chosen])
    return total


def nudged(cells: Floats) -> Array:
    """The cells four times over along a new second axis, each time with an imaginary STEP in one of them."""
    nudges: Array = np.eye(4).reshape(4, 4, *[1] * (cells.ndim - 1)) * (STEP * 1j)
    return cells[:, None] + nudges


def effective_share(hits: Floats, hit_squares: Floats, misses: Floats, miss_squares: Floats) -> tuple[Floats, Floats]:
    total = hits + misses
    # Kish's size, but with each side's own typical weight: weights often depend on the class.
    mixed = np.where(hits * misses > 0, misses * (hit_squares / hits) + hits * (miss_squares / misses), 0)
    return hits / total, np.where(total > 0, total**2 / np.where(mixed > 0, mixed, hit_squares + miss_squares), 0)


@dataclass(frozen=True)
class Confusion:
    """Matrices shaped (group, actual, predicted)."""

    rows: Floats
    weight: Floats
    square: Floats
    said: Floats
    """The weight of each predicted class, labelled or not."""
    said_square: Floats

    @classmethod
    def of(cls, entries: Entries, classes: int) -> "Confusion":
        side = classes + 1  # the first row and column take ABSENT
        cell = entries.actual.astype(np.int32) * side + entries.predicted + (side + 1)

        def matrices(mass: Floats | None) -> Floats:
            return entries.groups.sum_by(cell, side * side, mass).reshape(-1, side, side)[:, :, 1:]

        rows = matrices(entries.rows)
        weight, square = (rows, rows) if entries.weight is None else map(matrices, (entries.weight, entries.square))
        return cls(rows[:, 1:], weight[:, 1:], square[:, 1:], weight.sum(1), square.sum(1))

    @cached_property
    def against_rest(self) -> Counts:
        """Each class against all the others, shaped (group, class)."""
        return Counts(_against_rest(self.weight), _against_rest(self.square))

    def pairs(self) -> Counts:
        """The 2x2 cut of each ordered pair of classes, shaped (group, positive, negative); NaN on the diagonal."""
        return Counts(_pairs(self.weight), _pairs(self.square))


def _against_rest(matrices: Floats) -> Floats:
    # Only sums, no differences: a cell that is empty must come out as exactly 0, whatever the weights.
    others = 1 - np.eye(matrices.shape[-1])
    errors, beside = matrices * others, np.zeros(matrices.shape)
    beside[:, :, 1:] = matrices.cumsum(2)[:, :, :-1]
    beside[:, :, :-1] += matrices[:, :, ::-1].cumsum(2)[:, :, -2::-1]
    rest = (beside * others).sum(1)
    return np.stack([np.diagonal(matrices, axis1=1, axis2=2), errors.sum(1), errors.sum(2), rest])


def _pairs(matrices: Floats) -> Floats:
    right = np.diagonal(matrices, axis1=1, axis2=2)
    cells = np.broadcast_arrays(right[:, :, None], matrices.transpose(0, 2, 1), matrices, right[:, None, :])
    return np.where(np.eye(matrices.shape[-1], dtype=bool), np.nan, cells)
