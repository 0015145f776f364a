"""An encoder in front of a bank of networks."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from diffnet.bank import NetworkBank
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
        >>> from diffnet import clock_bank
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
