"""Hidden nodes that keep time: they switch on one after another over a sequence."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from diffnet.bank import NetworkBank
from diffnet.initial import FixedStart


@dataclass(frozen=True)
class Clock:
    """The nodes rise at one speed from staggered starts. See `clock_bank` for the arguments.

    One Brownian motion shifts them all, which makes each hidden path a warp of time.
    """

    hidden: int
    jitter: float
    offset: float
    frozen: bool

    @property
    def rise(self) -> float:
        """Of each node over a sequence. Neighbours then switch on 2 apart."""
        return 2.0 * self.hidden

    def bank(self, classes: int, observed: int, **options: Any) -> NetworkBank:
        """Networks with this clock's start, which are ready to be `set`."""
        switches = (torch.arange(self.hidden) + 0.5) / self.hidden
        spread = torch.full((self.hidden, 1), self.rise * self.offset)
        # Noise of low rank keeps the hidden drift fixed. Zeros have low rank even for one node.
        noise = torch.zeros(self.hidden, 1) if self.frozen else self._dispersion(1.0)
        options = {"dt": 1.0, "lateral": not self.frozen} | options
        return NetworkBank(
            classes,
            observed,
            self.hidden,
            hidden_leak=0.0,
            hidden_start=FixedStart(-self.rise * switches, spread),
            hidden_dispersion=noise,
            **options,
        )

    @torch.no_grad()
    def set(self, bank: NetworkBank, duration: float) -> None:
        """Clear all the weights, and make the clock run through in `duration`."""
        networks, dispersion = bank.networks, self._dispersion(duration)
        networks.weight.zero_()
        networks.bias[:, : self.hidden] = self.rise / duration
        networks.hidden_dispersion.copy_(dispersion)
        if not self.frozen:
            networks.hidden_whitening.copy_(dispersion.pinverse())

    def _dispersion(self, duration: float) -> Tensor:
        """Unless each node has a little noise of its own too, eq. 15 does not exist for them."""
        shared = torch.full((self.hidden, 1), self.rise * self.jitter)
        noise = shared if self.frozen else torch.cat([shared, torch.eye(self.hidden)], 1)
        return noise / math.sqrt(duration)


def clock_bank(
    classes: int,
    observed: int,
    hidden: int = 14,
    *,
    duration: float,
    jitter: float = 0.07,
    offset: float = 0.09,
    leak: float = 2.0,
    readout: float = 0.1,
    frozen: bool = False,
    **options: Any,
) -> NetworkBank:
    """Networks whose hidden nodes start as a noisy clock.

    The hidden nodes switch on one after another, and each of their paths is a warp of time. The
    observed nodes leak towards a level that the clock sets.

    Args:
        duration: Of a typical sequence, in the units of its times. With no times, its frames − 1.
        jitter: How far the clock strays over that duration, as a share of it.
        offset: How far it strays at the start.
        leak: Of the observed nodes, for each unit of time.
        readout: The deviation of the first weights from hidden to observed nodes.
        frozen: Keep the clock as it is, and have no lateral weights. All the classes then share
            their hidden paths, and are scored by one matrix product. Otherwise fitting can move
            every weight.
        options: More arguments of `NetworkBank`, such as `paths`.

    Example:
        >>> bank = clock_bank(classes=26, observed=3, duration=9, frozen=True)
        >>> bank(torch.randn(4, 10, 3)).shape
        torch.Size([4, 26])
    """
    if not (hidden > 0 and duration > 0):
        raise ValueError(f"hidden and duration must be positive, not {hidden} and {duration}")
    clock = Clock(hidden, jitter, offset, frozen)
    bank = clock.bank(classes, observed, leak=leak, **options)
    clock.set(bank, duration)
    with torch.no_grad():
        bank.networks.weight[:, hidden:, :hidden].normal_(0, readout)
    return bank
