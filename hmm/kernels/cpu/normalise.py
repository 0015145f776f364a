"""Normalising rows of logarithms, which torch does slowly when the rows are short."""

import math

import numpy as np

from seqbatch.kernels.elementary import exp_exponent, exp_mantissa, power_of_two
from seqbatch.kernels.lanewise import full_like, largest, load_first, maximum, store_first, total
from seqbatch.kernels.simd import LANES, zero_like
from seqbatch.kernels.threads import borrowing_kernel


@borrowing_kernel
def log_normalise(start: int, stop: int, rows: np.ndarray) -> None:
    """`chains.log_normalise`, in place."""
    width = rows.shape[1]
    for row in range(start, stop):
        highest, summed = full_like(rows, -math.inf), zero_like(rows)
        for column in range(0, width, LANES):
            highest = maximum(load_first(rows, (row, column), width - column, -math.inf), highest)
        peak = largest(highest)
        if peak == -math.inf:
            continue
        for column in range(0, width, LANES):
            logs = load_first(rows, (row, column), width - column, -math.inf) - peak
            whole = exp_exponent(logs)
            summed = summed + exp_mantissa(logs, whole) * power_of_two(whole)
        log_sum = math.log(total(summed))
        for column in range(0, width, LANES):
            logs = load_first(rows, (row, column), width - column, 0) - peak
            store_first(rows, (row, column), width - column, logs - log_sum)
