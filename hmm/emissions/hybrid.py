"""The MLP/HMM hybrid's emission (Bregler and Omohundro, section 4.5)."""

import copy
import math
from collections.abc import Iterator, Sequence
from itertools import pairwise, repeat

import torch
from jaxtyping import Bool, Float, Integer
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from hmm.observations import check_features
from seqbatch.checks import check_optional_tensors
from seqbatch.precision import widest

_FRAMES_AT_ONCE = 4096
_WARM_UP = 0.1  # of an annealed fit's steps


class Hybrid(nn.Module):
    """log p(x | state) − log p(x) = log P(state | x) − log P(state), with P(state | x) from an MLP.

    Maps frames `(batch, frames, features)` to scores `(batch, frames, states)`. The MLP sees each
    frame, standardised, with `context` neighbours on either side, `spacing` frames apart. To use
    another classifier, set `network` to a module from those `(2 · context + 1) · features` numbers
    to `states` logits.

    Args:
        hidden: the widths of the hidden layers.
        dropout: after each hidden layer.
        noise: the deviation of noise that training adds to the standardised inputs.
        offset: the same, for noise that is alike in all the frames of a window.
        realignments: how often a model's `fit` aligns the frames again and trains on.
        epochs: the most passes over the frames, for each alignment.
        patience: after a pass that lowers the held-out loss by less than 1%, training goes on from
            the best weights at half the learning rate. It stops when that has happened this often.
        anneal: make all the passes instead, at a learning rate that rises and then falls to zero.
        weight_decay: AdamW's.

    >>> Hybrid(states=40, features=9, context=4)(torch.randn(2, 100, 9)).shape
    torch.Size([2, 100, 40])
    """

    centre: Tensor
    deviation: Tensor
    log_prior: Tensor

    def __init__(
        self,
        states: int,
        features: int,
        hidden: Sequence[int] = (256,),
        context: int = 4,
        spacing: int = 1,
        *,
        dropout: float = 0.0,
        noise: float = 0.0,
        offset: float = 0.0,
        realignments: int = 1,
        epochs: int = 20,
        patience: int = 3,
        anneal: bool = False,
        learning_rate: float = 3e-3,
        weight_decay: float = 0.01,
        batch_size: int = 256,
    ) -> None:
        super().__init__()
        if min(states, features, spacing, epochs, patience, batch_size, *hidden) < 1:
            raise ValueError("sizes, spacing, epochs and patience must be at least 1")
        if min(context, realignments, noise, offset, weight_decay) < 0:
            raise ValueError(
                "context, realignments, noise, offset and weight_decay must not be negative"
            )
        self.states, self.features, self.context, self.spacing = states, features, context, spacing
        self.noise, self.realignments, self.epochs, self.patience = (
            noise,
            realignments,
            epochs,
            patience,
        )
        self.learning_rate, self.batch_size = learning_rate, batch_size
        self.offset, self.anneal, self.weight_decay = offset, anneal, weight_decay
        widths = [(2 * context + 1) * features, *hidden]
        layers = [(nn.Linear(*pair), nn.ReLU(), nn.Dropout(dropout)) for pair in pairwise(widths)]
        self.network: nn.Module = nn.Sequential(
            *(module for layer in layers for module in layer), nn.Linear(widths[-1], states)
        )
        self.register_buffer("centre", torch.zeros(features))
        self.register_buffer("deviation", torch.ones(features))
        self.register_buffer("log_prior", torch.full((states,), -math.log(states)))

    def forward(
        self, x: Float[Tensor, "... batch frames features"]
    ) -> Float[Tensor, "... batch frames states"]:
        frames, windows = self._windows(x)
        logits = [self.network(frames[part].flatten(1)) for part in windows.split(_FRAMES_AT_ONCE)]
        scores = [part.log_softmax(-1, dtype=frames.dtype) - self.log_prior for part in logits]
        return torch.cat(scores).view(*x.shape[:-1], self.states)

    def fit(
        self,
        x: Float[Tensor, "batch frames features"],
        targets: Integer[Tensor, "batch frames"],
        held_out: Bool[Tensor, " batch"],
    ) -> float:
        """Train on from the present weights to name each frame's state; −1 skips a frame.

        The `held_out` sequences only decide when to stop, unless it anneals. Returns their mean
        cross-entropy, and leaves the module in evaluation mode.
        """
        check_optional_tensors(x=x, targets=targets, held_out=held_out)
        labelled, apart = (targets >= 0).flatten(), held_out.repeat_interleave(x.shape[1])
        training, checking = (labelled & ~apart).nonzero()[:, 0], (labelled & apart).nonzero()[:, 0]
        if len(training) == 0 or len(checking) == 0:
            raise ValueError("a hybrid needs sequences to train on, and held-out ones to stop by")
        targets = targets.flatten().long()
        self._measure(x.detach().flatten(0, 1)[training], targets[training])
        frames, windows = self._windows(x.detach())

        def loss(rows: Tensor) -> Tensor:
            inputs = frames[windows[rows]]
            if self.training and self.noise:
                inputs += self.noise * torch.randn_like(inputs)
            if self.training and self.offset:
                inputs += self.offset * torch.randn_like(inputs[:, :1])
            return cross_entropy(self.network(inputs.flatten(1)), targets[rows], reduction="sum")

        @torch.no_grad()
        def held_out_loss() -> float:
            self.eval()
            return sum(loss(rows).item() for rows in checking.split(_FRAMES_AT_ONCE)) / len(
                checking
            )

        optimiser = torch.optim.AdamW(
            self.network.parameters(), weight_decay=self.weight_decay, fused=True
        )

        def one_pass(rates: Iterator[float]) -> None:
            self.train()
            for rows in training[torch.randperm(len(training))].split(self.batch_size):
                optimiser.param_groups[0]["lr"] = self.learning_rate * next(rates)
                with torch.enable_grad():
                    (loss(rows) / self.batch_size).backward()
                optimiser.step()
                optimiser.zero_grad()

        optimiser.zero_grad()
        if self.anneal:
            rates = _annealed(self.epochs * math.ceil(len(training) / self.batch_size))
            for _ in range(self.epochs):
                one_pass(rates)
            return held_out_loss()

        lowest, best, failures = held_out_loss(), copy.deepcopy(self.network.state_dict()), 0
        for _ in range(self.epochs):
            one_pass(repeat(0.5**failures))
            latest, to_beat = held_out_loss(), 0.99 * lowest
            if latest < lowest:
                lowest, best = latest, copy.deepcopy(self.network.state_dict())
            if latest < to_beat:
                continue
            self.network.load_state_dict(best)
            if (failures := failures + 1) == self.patience:
                break
        return lowest

    def reset_parameters(self) -> None:
        """Forget what the network has learned."""
        for module in self.network.modules():
            if callable(reset := getattr(module, "reset_parameters", None)):
                reset()

    def _measure(self, frames: Tensor, targets: Tensor) -> None:
        check_features(frames[None], self.features)
        deviation, centre = torch.std_mean(frames.to(widest(frames.device)), 0, correction=0)
        self.centre.copy_(centre)
        # Nothing can be learned about a constant feature, so it must not count later either.
        varies = deviation > torch.finfo(frames.dtype).eps * centre.abs()
        self.deviation.copy_(torch.where(varies, deviation, math.inf))
        counts = targets.bincount(minlength=self.states) + 1
        self.log_prior.copy_((counts / counts.sum()).log())

    def _windows(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """All frames in a row, standardised, and the indices of each one's window."""
        check_features(x, self.features)
        frames = ((x - self.centre) / self.deviation).to(self.centre.dtype).flatten(0, -2)
        times = torch.arange(x.shape[-2], device=x.device)[:, None]
        offsets = torch.arange(-self.context, self.context + 1, device=x.device) * self.spacing
        shifts = (times + offsets).clamp(0, x.shape[-2] - 1) - times
        places = torch.arange(len(frames), device=x.device).view(*x.shape[:-1], 1)
        return frames, (places + shifts).flatten(0, -2)


def _annealed(steps: int) -> Iterator[float]:
    """Each step's share of the full learning rate."""
    for step in range(steps):
        done = (step + 0.5) / steps
        yield min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP))
