"""One diffusion network for each class."""

from collections.abc import Iterator
from typing import Any

import torch
from jaxtyping import Float, Integer
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from diffnet.em import em_round, em_rounds
from diffnet.likelihood.shared_paths import shares_paths
from diffnet.missing import completed, marked
from diffnet.network import DiffusionNetwork, Keys, Lengths, Observations, Times
from diffnet.noise import draw_seed
from diffnet.particle_filter import Missing, ParticleFilter
from diffnet.statistics import Batch
from diffnet.steps import as_times
from seqbatch import Reiterable, frame_mask, length_buckets
from seqbatch.checks import check_optional_tensors, check_tensor, converted, may_wait

# Features of all the networks' sequences in one batch: it bounds the memory of a call.
_BATCH_NUMBERS = 1 << 20


class NetworkBank(nn.Module):
    """Classifies sequences by eq. 19: the answer is the network under which one is likeliest.

    The other arguments are those of `DiffusionNetwork`. If the dispersion is learned, `fit` also
    standardises the features, so that their units do not matter: the networks see
    (x − centre) / scale. `missing` broadcasts to `x`, and marks values as not observed.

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
        self, x: Observations, labels: Integer[Tensor, " labels"], lengths: Lengths = None,
        times: Times = None, *, missing: Missing = None, prior: float = 1.0, rounds: int = 10,
        generator: torch.Generator | None = None,
    ) -> "NetworkBank":  # fmt: skip
        """Fit each network to its own class's sequences: eq. 18, by Monte Carlo EM."""
        check_tensor(x, "x")
        labels, net = converted(labels, "labels"), self.networks
        if labels.unique().tolist() != list(range(self.classes)):
            raise ValueError(f"labels must hold every class from 0 to {self.classes - 1}")
        if net.learns_dispersion:
            self._fit_units(x, lengths, missing)
        whole = self._standardised(x, lengths, times, missing)
        dealt = Reiterable(lambda: self._dealt(whole, labels))
        if missing is None:
            em_rounds(net, dealt, rounds, self.paths, prior, generator)
            return self
        for _ in range(rounds):
            drawn = (completed(net, batch, self.paths, generator) for batch in dealt)
            em_round(net, drawn, self.paths, prior, generator)
        return self

    def forward(
        self, x: Observations, lengths: Lengths = None, times: Times = None, *,
        missing: Missing = None, generator: torch.Generator | None = None, keys: Keys = None,
    ) -> Float[Tensor, "batch classes"]:  # fmt: skip
        """The log-density of each sequence under each network.

        All networks get the same noise, so much of the sampling error cancels between the classes.
        Sequences do too unless their `keys` differ, so none depends on the rest of its batch.
        """
        check_optional_tensors(keys=keys)
        whole, net = self._standardised(x, lengths, times, missing), self.networks
        assert whole.lengths is not None
        seed = int(draw_seed(generator, x.device if generator is None else generator.device))
        keys = torch.zeros_like(whole.lengths) if keys is None else keys.to(x.device)

        def score(batch: Batch, keys: Tensor) -> Tensor:
            draw: dict[str, Any] = {"generator": torch.Generator().manual_seed(seed), "keys": keys}
            if missing is None:
                return net(*batch, self.paths, **draw).T
            return ParticleFilter(net, self.paths)(*batch, batch.x.isnan(), **draw).T

        most = self._batch_frames(self.classes)
        if missing is None and shares_paths(net):  # a network's own tensors then have no frames
            most = min(most * x.shape[1] * 4, self._batch_frames(1))
        if x.shape[:2].numel() <= most or not may_wait(x):
            scores = score(whole, keys)
        else:
            scores = net.bias.new_empty(len(x), self.classes)
            for rows in length_buckets(whole.lengths, most):
                scores[rows] = score(_select(whole, rows), keys[rows])
        first = int(not net.observed_start.sources)  # a fixed start is not scored
        scored = frame_mask(whole.lengths, x.shape[1])[..., None] & ~whole.x.isnan()
        return scores - (scored[:, first:].sum(1) * self.scale.log()).sum(1, keepdim=True)

    @torch.no_grad()
    def classify(
        self, x: Observations, lengths: Lengths = None, times: Times = None, *,
        missing: Missing = None, generator: torch.Generator | None = None,
    ) -> Integer[Tensor, " batch"]:  # fmt: skip
        """Eq. 19."""
        return self(x, lengths, times, missing=missing, generator=generator).argmax(-1)

    def by_class(
        self, x: Tensor, labels: Tensor, lengths: Tensor | None = None, times: Tensor | None = None
    ) -> Iterator[Batch]:
        """Deal labelled sequences to their networks, as batches for `em_round`.

        A class that has run out gets empty sequences.
        """
        return self._dealt(self._standardised(x, lengths, times, None), converted(labels, "labels"))

    def _dealt(self, whole: Batch, labels: Tensor) -> Iterator[Batch]:
        if len(labels) != len(whole.x):
            raise ValueError(f"there are {len(whole.x)} sequences but {len(labels)} labels")
        assert whole.lengths is not None
        order, labels = (
            whole.lengths.argsort(descending=True, stable=True),
            labels.to(whole.x.device),
        )
        counts = labels.bincount(minlength=self.classes).tolist()
        members = order[labels[order].argsort(stable=True)].split(counts)
        table = pad_sequence(list(members[: self.classes]), batch_first=True, padding_value=-1)
        longest = whole.lengths[table].where(table >= 0, 0).amax(0)
        for columns in length_buckets(longest, self._batch_frames(self.classes)):
            yield _select(whole, table[:, columns])

    def _standardised(self, x: Tensor, lengths: Lengths, times: Times, missing: Missing) -> Batch:
        """Refuse bad input while its sequences still have the caller's numbers."""
        check_tensor(x, "x")
        if x.ndim != 3 or x.shape[2] != len(self.centre):
            raise ValueError(
                f"x must have shape (batch, frames, {len(self.centre)}), not {tuple(x.shape)}"
            )
        batch = Batch((x - self.centre) / self.scale, lengths, times)
        x, lengths, times = marked(self.networks, batch, missing)
        if lengths is None:
            lengths = torch.full((len(x),), x.shape[1], device=x.device)
        times = None if times is None else as_times(times).to(x.device).expand(x.shape[:2])
        return Batch(x, lengths, times)

    @torch.no_grad()
    def _fit_units(self, x: Tensor, lengths: Lengths, missing: Missing) -> None:
        lengths = self._standardised(x, lengths, None, missing).lengths
        assert lengths is not None
        x = x if missing is None else x.masked_fill(missing.to(x.device), torch.nan)
        frames = x[frame_mask(lengths, x.shape[1])].double()
        centre, count = frames.nanmean(0), frames.isfinite().sum(0)
        deviation = ((frames - centre).square().nansum(0) / (count - 1)).sqrt()
        self.centre.copy_(centre.nan_to_num())
        self.scale.copy_(deviation.where(deviation > 1e-12 * centre.abs(), 1))

    def _batch_frames(self, networks: int) -> int:
        """For a call in which so many networks each have tensors of their own for a frame."""
        numbers = _BATCH_NUMBERS * (32 if self.centre.is_cuda else 1)  # there launches cost most
        return numbers // (networks * self.networks.bias.shape[-1])


def _select(whole: Batch, rows: Tensor) -> Batch:
    """Some sequences, with no more padding than they need. Row −1 stands for none."""
    assert whole.lengths is not None
    lengths = whole.lengths[rows].where(rows >= 0, 0)
    frames = int(lengths.max())
    times = None if whole.times is None else whole.times[:, :frames][rows]
    return Batch(whole.x[:, :frames][rows], lengths, times)
