"""An encoder in front of a bank of networks."""

import math
from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor, nn

from diffnet.bank import NetworkBank
from diffnet.initial import FixedStart
from diffnet.statistics import Batch
from seqbatch import check_lengths, frame_mask
from seqbatch.checks import check_optional_tensors


class SequenceEncoder(nn.Module, ABC):
    """An encoder that needs the lengths or the times, or that changes the number of frames."""

    @abstractmethod
    def forward(self, batch: Batch) -> Batch:
        """The padding of `batch.x` is zero. Its `lengths` and `times` may be None."""


class DeepClassifier(nn.Module):
    """Scores the encoder's output under each class's network. Gradients reach both by eq. 15.

    Args:
        encoder: Any module from `(batch, frames, ...)` to `(batch, frames, observed)`, which is
            given zeros in the padding; or a `SequenceEncoder`.
        bank: The networks, as from `clock_bank`.

    Example:
        >>> model = DeepClassifier(nn.Linear(3, 8), clock_bank(classes=2, observed=8, duration=9))
        >>> model(torch.randn(4, 10, 3), lengths=torch.tensor([10, 7, 9, 10])).shape
        torch.Size([4, 2])
    """

    def __init__(self, encoder: nn.Module, bank: NetworkBank) -> None:
        super().__init__()
        self.encoder, self.bank = encoder, bank

    def encode(
        self, x: Tensor, lengths: Tensor | None = None, times: Tensor | None = None
    ) -> Batch:
        """What the observed nodes are held to."""
        check_optional_tensors(x=x, lengths=lengths)
        if lengths is not None:
            check_lengths(lengths, *x.shape[:2])
            present = frame_mask(lengths, x.shape[1])
            x = x.where(present.view(*present.shape, *[1] * (x.ndim - 2)), 0)
        if isinstance(self.encoder, SequenceEncoder):
            x, lengths, times = self.encoder(Batch(x, lengths, times))
        else:
            x = self.encoder(x)
        return Batch((x - self.bank.centre) / self.bank.scale, lengths, times)

    def forward(
        self,
        x: Tensor,
        lengths: Tensor | None = None,
        times: Tensor | None = None,
        *,
        paths: int | None = None,
        generator: torch.Generator | None = None,
    ) -> Tensor:
        """Logits `(batch, classes)`: each network's log-density for each encoded frame.

        In evaluation mode all sequences get the same hidden noise every time, so that a score
        depends on its sequence alone. In training it comes from `generator`. `paths` replaces the
        bank's number of paths.
        """
        x, lengths, times = self.encode(x, lengths, times)
        # All networks share a sequence's noise, so much of the sampling error cancels.
        keys = torch.arange(len(x), device=x.device) * self.training
        generator = generator if self.training else torch.Generator().manual_seed(0)
        scores = self.bank.networks.log_prob(
            x, lengths, times, paths or self.bank.paths, generator=generator, keys=keys
        )
        return (scores / (x.shape[1] if lengths is None else lengths.clamp(min=1))).T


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
    **options: Any,
) -> NetworkBank:
    """Networks that start as a noisy clock, from which gradients can move every weight.

    The hidden nodes switch on one after another. One Brownian motion shifts them all, which warps
    time. Each has a little noise of its own too, without which eq. 15 would not exist for them.

    Args:
        duration: Of a typical sequence, in the units of its times. With no times, its frames − 1.
        jitter: How far the clock strays over that duration, as a share of it.
        offset: How far it strays at the start.
        leak: Of the observed nodes, for each unit of time.
        readout: The deviation of the first weights from hidden to observed nodes.
        options: More arguments of `NetworkBank`, such as `paths`.
    """
    if not (hidden > 0 and duration > 0):
        raise ValueError(f"hidden and duration must be positive, not {hidden} and {duration}")
    rise = 2.0 * hidden  # of each node over the duration: neighbours switch on 2 apart
    switches = (torch.arange(hidden) + 0.5) / hidden
    noise = torch.cat([torch.full((hidden, 1), rise * jitter), torch.eye(hidden)], 1)
    bank = NetworkBank(
        classes,
        observed,
        hidden,
        dt=1.0,
        leak=leak,
        hidden_leak=0.0,
        hidden_start=FixedStart(-rise * switches, torch.full((hidden, 1), rise * offset)),
        hidden_dispersion=noise / math.sqrt(duration),
        **options,
    )
    with torch.no_grad():
        bank.networks.weight.zero_()[:, hidden:, :hidden].normal_(0, readout)
        bank.networks.bias[:, :hidden] = rise / duration
    return bank
