"""One diffusion network for each class."""

from collections.abc import Iterator
from typing import Any

import torch
from jaxtyping import Float, Integer, Real
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from diffnet.em import em_round
from diffnet.network import DiffusionNetwork
from diffnet.statistics import Batch
from diffnet.steps import as_times
from seqbatch import frame_mask, length_buckets

# Features of all the networks' sequences in one batch: it bounds the memory of a call.
_BATCH_NUMBERS = 1 << 20


class NetworkBank(nn.Module):
    """Classifies sequences by eq. 19: the answer is the network under which one is likeliest.

    The other arguments are those of `DiffusionNetwork`. If the dispersion is learned, `fit` also
    standardises the features, so that their units do not matter: the networks see
    (x − centre) / scale.

    Example:
        >>> bank = NetworkBank(classes=2, observed=3, hidden=2, share_dispersion=True)
        >>> x, labels = torch.randn(10, 15, 3), torch.arange(10) % 2
        >>> bank.fit(x, labels).classify(x).shape
        torch.Size([10])
    """

    centre: Tensor
    scale: Tensor

    def __init__(
        self, classes: int, observed: int, hidden: int = 0, *, paths: int = 20, **options: Any
    ) -> None:
        super().__init__()
        self.classes, self.paths = classes, paths
        self.networks = DiffusionNetwork(observed, hidden, (classes,), **options)
        self.centre, self.scale = nn.Buffer(torch.zeros(observed)), nn.Buffer(torch.ones(observed))

    def fit(
        self,
        x: Float[Tensor, "batch frames observed"],
        labels: Integer[Tensor, " labels"],
        lengths: Integer[Tensor, "..."] | None = None,
        times: Real[Tensor, "..."] | None = None,
        *,
        prior: float = 1.0,
        rounds: int = 10,
        generator: torch.Generator | None = None,
    ) -> "NetworkBank":
        """Fit each network to its own class's sequences: eq. 18, by Monte Carlo EM."""
        labels = torch.as_tensor(labels)
        if labels.unique().tolist() != list(range(self.classes)):
            raise ValueError(f"labels must hold every class from 0 to {self.classes - 1}")
        if self.networks.learns_dispersion:
            self._fit_units(x, lengths)
        for _ in range(rounds):
            batches = self.by_class(x, labels, lengths, times)
            em_round(self.networks, batches, self.paths, prior, generator)
        return self

    def forward(
        self,
        x: Float[Tensor, "batch frames observed"],
        lengths: Integer[Tensor, "..."] | None = None,
        times: Real[Tensor, "..."] | None = None,
        *,
        generator: torch.Generator | None = None,
        keys: Integer[Tensor, " batch"] | None = None,
    ) -> Float[Tensor, "batch classes"]:
        """The log-density of each sequence under each network.

        All networks get the same noise, so much of the sampling error cancels between the classes.
        Sequences do too unless their `keys` differ, so none depends on the rest of its batch.
        """
        whole = self._checked(x, lengths, times)
        assert whole.lengths is not None
        source = x.device if generator is None else generator.device
        seed = int(torch.randint(2**62, (), generator=generator, device=source))
        keys = torch.zeros_like(whole.lengths) if keys is None else keys.to(x.device)
        scores = self.networks.bias.new_empty(len(x), self.classes)
        for rows in length_buckets(whole.lengths, self._batch_frames()):
            same = torch.Generator().manual_seed(seed)
            batch = _select(whole, rows)
            scores[rows] = self.networks(*batch, self.paths, generator=same, keys=keys[rows]).T
        scored = whole.lengths - int(not self.networks.observed_start.sources)
        return scores - scored.clamp(min=0)[:, None] * self.scale.log().sum()

    @torch.no_grad()
    def classify(
        self,
        x: Float[Tensor, "batch frames observed"],
        lengths: Integer[Tensor, "..."] | None = None,
        times: Real[Tensor, "..."] | None = None,
        *,
        generator: torch.Generator | None = None,
    ) -> Integer[Tensor, " batch"]:
        """Eq. 19."""
        return self(x, lengths, times, generator=generator).argmax(-1)

    def by_class(
        self, x: Tensor, labels: Tensor, lengths: Tensor | None = None, times: Tensor | None = None
    ) -> Iterator[Batch]:
        """Deal labelled sequences to their networks, as batches for `em_round`.

        A class that has run out gets empty sequences.
        """
        if len(labels) != len(x):
            raise ValueError(f"there are {len(x)} sequences but {len(labels)} labels")
        whole, labels = self._checked(x, lengths, times), labels.to(x.device)
        assert whole.lengths is not None
        order = whole.lengths.argsort(descending=True, stable=True)
        members = [order[labels[order] == label] for label in range(self.classes)]
        table = pad_sequence(members, batch_first=True, padding_value=-1)
        longest = whole.lengths[table].where(table >= 0, 0).amax(0)
        for columns in length_buckets(longest, self._batch_frames()):
            yield _select(whole, table[:, columns])

    def _checked(self, x: Tensor, lengths: Tensor | None, times: Tensor | None) -> Batch:
        """Refuse bad input while its sequences still have the caller's numbers."""
        lengths = self.networks.sequences(x, lengths, times).lengths
        if lengths is None:
            lengths = torch.full((len(x),), x.shape[1], device=x.device)
        times = None if times is None else as_times(times).to(x.device).expand(x.shape[:2])
        return Batch((x - self.centre) / self.scale, lengths, times)

    @torch.no_grad()
    def _fit_units(self, x: Tensor, lengths: Tensor | None) -> None:
        lengths = self._checked(x, lengths, None).lengths
        assert lengths is not None
        frames = x[frame_mask(lengths, x.shape[1])].double()
        self.centre.copy_(frames.mean(0))
        self.scale.copy_(frames.std(0).where(frames.amax(0) > frames.amin(0), 1))

    def _batch_frames(self) -> int:
        return _BATCH_NUMBERS // (self.classes * self.networks.bias.shape[-1])


def _select(whole: Batch, rows: Tensor) -> Batch:
    """Some sequences, with no more padding than they need. Row −1 stands for none."""
    assert whole.lengths is not None
    lengths = whole.lengths[rows].where(rows >= 0, 0)
    frames = int(lengths.max())
    times = None if whole.times is None else whole.times[:, :frames][rows]
    return Batch(whole.x[:, :frames][rows], lengths, times)
