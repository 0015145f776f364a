"""Means and covariances that are summed one batch at a time."""

import torch
from torch import Tensor

from lipread.features.batches import ClipBatch
from seqbatch.linear import gram
from seqbatch.ranks import Group, copy_first, summed


class Scatter:
    """The running mean and covariance of rows, which the ranks of a `group` may share."""

    def __init__(self, first: Tensor, group: Group = None) -> None:
        # Sums about one of the rows lose no digits to a large offset, and stay 0 for a constant.
        self.origin, self.count, self.group = first[0].clone(), 0, group
        copy_first(self.origin, group)
        self.total = torch.zeros_like(self.origin, dtype=torch.float64)
        self.square = torch.outer(self.total, self.total)

    def add(self, rows: Tensor) -> None:
        rows = rows - self.origin
        self.count += len(rows)
        self.total += rows.sum(0)
        self.square += gram(rows)

    def merge(self, other: "Scatter") -> None:
        """Take in rows that were summed about another origin."""
        shift = other.origin.double() - self.origin
        moved = other.total + other.count * shift
        self.square.add_(other.square)
        self.square.addmm_(torch.stack([shift, other.total], 1), torch.stack([moved, shift]))
        self.count, self.total = self.count + other.count, self.total + moved

    @classmethod
    def of(cls, rows: Tensor | ClipBatch) -> "Scatter":
        """Of `(rows, features)`, or of a batch's frames, which are summed only once."""
        if isinstance(rows, ClipBatch):
            return rows.once("scatter", lambda: cls.of(rows.frames()))
        scatter = cls(rows)
        scatter.add(rows)
        return scatter

    def finish(self) -> None:
        """Take in the other ranks' rows."""
        sums = torch.tensor(self.count), self.total, self.square
        count, self.total, self.square = summed(sums, self.group)
        self.count = int(count)

    def mean(self) -> Tensor:
        return self.origin + self.total / self.count

    def covariance(self) -> Tensor:
        return (self.square - torch.outer(self.total, self.total) / self.count) / self.count
