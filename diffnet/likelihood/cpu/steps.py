"""What both kernels do with the steps of a part's sequences."""

from typing import Any, NamedTuple

from seqbatch.kernels.elementary import sigmoid
from seqbatch.kernels.lanewise import prefetch
from seqbatch.kernels.native import LANES, load_first
from seqbatch.kernels.simd import store
from seqbatch.kernels.threads import borrowing_helper, inline

BLOCK = 48  # steps that are the rows of one matrix product


class Steps(NamedTuple):
    """A list of the steps that are not padding."""

    sequence: Any  # in the network's batch
    time: Any
    timing_row: Any


@inline
def count_of(counts: Any, m: int, frames: int) -> int:
    """How many steps sequence `m` takes."""
    return min(max(counts[m % len(counts)], 0), frames - 1)


@borrowing_helper
def list_steps(steps: Any, counts: Any, table: Any, base: int, first: int, last: int) -> int:
    """Of the sequences from `base + first` to `base + last`. Returns how many there are."""
    length = 0
    for b in range(first, last):
        row = (base + b) % len(table)
        for t in range(count_of(counts, base + b, table.shape[1] + 1)):
            steps.sequence[length], steps.time[length], steps.timing_row[length] = b, t, row
            length += 1
    return length


@borrowing_helper
def observed_activities(out: Any, column: int, x: Any, steps: Any, first: int, rows: int) -> None:
    """The sigmoid of the frames that begin the listed steps from `first` on."""
    observed = x.shape[2]
    for i in range(rows):
        b, t = steps.sequence[first + i], steps.time[first + i]
        for j in range(0, observed, LANES):
            prefetch(x, (b, t + BLOCK, j))
            store(out, (i, column + j), sigmoid(load_first(x, (b, t, j), observed - j, 0)))


@borrowing_helper
def is_zero(matrix: Any, rows: int, columns: int) -> bool:
    for i in range(rows):
        for j in range(columns):
            if matrix[i, j] != 0:
                return False
    return True
