"""Refusals of malformed input."""

from functools import partial
from numbers import Integral

from seqbatch import check_finite

check_points = partial(check_finite, sequences=False)


def check_count(value: object, name: str, least: int = 1) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")
