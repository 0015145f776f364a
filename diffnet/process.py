"""Eq. 1 with any drift: its noise, its start and its samples."""

import math
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import torch
from jaxtyping import Float, Real
from torch import Tensor, nn

from diffnet.initial import FixedStart, LearnedStart
from diffnet.steps import Sequences, Step, as_sequences, integrate, intervals_of, moved
from seqbatch.checks import check_constants, check_optional_tensors, check_tensor
from seqbatch.precision import without_autocast


class Sample(NamedTuple):
    observed: Tensor  # (*batch_shape, batch, frames, observed)
    hidden: Tensor  # (*batch_shape, batch, frames, hidden)


class Process(nn.Module, ABC):
    """dX = (activation(X) − κX) dt + σ dB, where X is the hidden nodes, then the observed ones.

    Args:
        observed: The number of observed nodes, one for each feature.
        hidden: The number of hidden nodes, which may be zero.
        batch_shape: The shape of a batch of independent networks.
        dt: The time between frames, where no `times` are given.
        leak: κ, which pulls nodes towards zero.
        hidden_leak: κ of the hidden nodes, if it differs.
        dispersion: σ, or its first value if it is learned.
        learn_dispersion: Learn σ for each observed node.
        share_dispersion: Learn one such σ for all the networks of the batch.
        hidden_dispersion: A matrix `(hidden, sources)` in place of the hidden nodes' σ. If its
            rank is below `hidden`, eq. 15 does not exist for their drift, which is held fixed.
        learn_initial: Learn a Gaussian for the first state, and score the first frame with it.
        couple_initial: Also learn how the first hidden state depends on the first frame.
        hidden_start: A fixed distribution for the first hidden state. Unless it is given or
            learned, that state is (1, …, 1).
    """

    sde_type = "ito"  # with `noise_type`, `f` and `g`, what torchsde asks of an SDE
    log_dispersion: Tensor
    hidden_dispersion: Tensor
    hidden_whitening: Tensor  # the pseudo-inverse of the hidden dispersion, or 0 at low rank
    _saved_settings: tuple[str, ...] = ("dt", "leak", "hidden_leak")  # in the order of the state

    def __init__(
        self,
        observed: int,
        hidden: int = 0,
        batch_shape: tuple[int, ...] = (),
        *,
        dt: float = 1 / 30,
        leak: float = 0.0,
        hidden_leak: float | None = None,
        dispersion: float = 1.0,
        learn_dispersion: bool = False,
        share_dispersion: bool = False,
        hidden_dispersion: Tensor | None = None,
        learn_initial: bool = False,
        couple_initial: bool = False,
        hidden_start: FixedStart | None = None,
    ) -> None:
        super().__init__()
        check_optional_tensors(hidden_dispersion=hidden_dispersion)
        check_constants(
            dt=dt, leak=leak, hidden_leak=hidden_leak, hidden_dispersion=hidden_dispersion
        )
        self.observed, self.hidden, self.batch_shape = observed, hidden, tuple(batch_shape)
        self.dt, self.leak = dt, leak
        self.hidden_leak = leak if hidden_leak is None else hidden_leak
        if not all(value > 0 for value in (observed, *self.batch_shape, dt, dispersion)):
            raise ValueError("observed, batch_shape, dt and dispersion must be positive")
        if not all(value >= 0 for value in (hidden, leak, self.hidden_leak)):
            raise ValueError("hidden, leak and hidden_leak must not be negative")

        # A strict `functional_call` wants a buffer for each key of the state. Nothing reads it.
        self._extra_state = nn.Buffer(torch.empty(0), persistent=False)

        self.learns_dispersion = learn_dispersion or share_dispersion
        if getattr(dispersion, "requires_grad", False) and not self.learns_dispersion:
            raise ValueError("dispersion requires a gradient: to learn it, set learn_dispersion")
        shape = self.batch_shape if learn_dispersion and not share_dispersion else ()
        log_dispersion = torch.full((*shape, observed), math.log(dispersion))
        self.log_dispersion = (nn.Parameter if self.learns_dispersion else nn.Buffer)(
            log_dispersion
        )

        self.noise_type = "diagonal" if hidden_dispersion is None else "additive"
        matrix = dispersion * torch.eye(hidden) if hidden_dispersion is None else hidden_dispersion
        if matrix.ndim != 2 or len(matrix) != hidden:
            raise ValueError(f"hidden_dispersion must have shape ({hidden}, sources)")
        matrix = matrix.detach().to(log_dispersion, copy=True)
        self.learns_hidden_drift = bool(torch.linalg.matrix_rank(matrix) == hidden)
        self.hidden_dispersion = nn.Buffer(matrix)
        self.hidden_whitening = nn.Buffer(matrix.pinverse() * self.learns_hidden_drift)

        if not isinstance(hidden_start, FixedStart | LearnedStart | None):
            raise ValueError("hidden_start must be a FixedStart(mean, spread)")
        if hidden_start is not None and len(hidden_start.mean) != hidden:
            raise ValueError(f"hidden_start must have {hidden} nodes")
        self.hidden_start: FixedStart | LearnedStart
        self.observed_start: FixedStart | LearnedStart
        if couple_initial and hidden_start is not None:
            raise ValueError("a fixed hidden_start cannot be coupled to the first frame")
        if learn_initial or couple_initial:
            mean, given = torch.ones(*self.batch_shape, hidden), observed * couple_initial
            self.hidden_start = hidden_start or LearnedStart(mean, given)
            self.observed_start = LearnedStart(torch.zeros(*self.batch_shape, observed))
        else:
            self.hidden_start = hidden_start or FixedStart(torch.ones(hidden))
            self.observed_start = FixedStart(torch.zeros(observed))

    @property
    def dispersion(self) -> Tensor:
        """σ of the observed nodes: `(observed,)`, or `(*batch_shape, observed)` if each has one."""
        return self.log_dispersion.exp()

    @abstractmethod
    def activation(self, states: Tensor) -> Tensor:
        """The drift less its leak, for states `(..., batch, nodes)`."""

    def f(self, t: Tensor, y: Tensor) -> Tensor:
        """The drift for torchsde. The rows of `y` are equal groups, one for each network."""
        leak = y.new_tensor([self.hidden_leak] * self.hidden + [self.leak] * self.observed)
        return self.activation(y.reshape(*self.batch_shape, -1, y.shape[-1])).view_as(y) - leak * y

    def g(self, t: Tensor, y: Tensor) -> Tensor:
        """The dispersion for torchsde: its diagonal, or a matrix if the hidden nodes have one."""
        sigmas = self.dispersion.reshape(-1, self.observed)
        matrices = torch.stack([torch.block_diag(self.hidden_dispersion, s.diag()) for s in sigmas])
        if self.noise_type == "diagonal":
            matrices = matrices.diagonal(dim1=1, dim2=2)
        return matrices.repeat_interleave(len(y) // len(sigmas), dim=0)

    def simulate(
        self,
        start: Float[Tensor, "... batch nodes"],
        noise: Float[Tensor, "... batch steps sources"],
        times: Real[Tensor, "... frames"] | None = None,
    ) -> Float[Tensor, "... batch steps+1 nodes"]:
        """Eq. 2 on given standard normal `noise`: the hidden sources, then the observed nodes'."""
        check_tensor(start, "start")
        check_tensor(noise, "noise")
        steps = noise.shape[-2]
        intervals = (
            start.new_full((1, steps, 1), self.dt) if times is None else intervals_of(times, start)
        )
        if intervals.shape[-2] != steps:
            raise ValueError(f"{steps + 1} frames need as many times")
        hidden = integrate(intervals.expand(*intervals.shape[:-1], self.hidden), self.hidden_leak)
        observed = integrate(intervals.expand(*intervals.shape[:-1], self.observed), self.leak)
        step = Step(*(torch.cat(pair, -1) for pair in zip(hidden, observed, strict=True)))

        noise = noise.expand(*self.batch_shape, -1, -1, -1) if noise.ndim == 3 else noise
        hidden_noise, own_noise = noise.split([self.hidden_dispersion.shape[1], self.observed], -1)
        own_noise = own_noise * self.dispersion[..., None, None, :]
        shocks = step.spread * torch.cat([hidden_noise @ self.hidden_dispersion.mT, own_noise], -1)
        states = [start]
        for decay, gain, shock in zip(*(v.unbind(-2) for v in (*step[:2], shocks)), strict=True):
            states.append(decay * states[-1] + gain * self.activation(states[-1]) + shock)
        return torch.stack(torch.broadcast_tensors(*states), -2)

    @torch.no_grad()
    def sample(
        self,
        batch: int,
        frames: int,
        *,
        first: Float[Tensor, "... observed"] | None = None,
        times: Real[Tensor, "... frames"] | None = None,
        generator: torch.Generator | None = None,
    ) -> Sample:
        """Draw `batch` sequences from each network.

        Their first frame is `first` if given, or else comes from the learned initial distribution,
        or else is zero.
        """
        check_optional_tensors(first=first)
        if frames < 1:
            raise ValueError("a sample needs at least one frame")

        def normal(*shape: int) -> Tensor:
            return self.log_dispersion.new_empty(*self.batch_shape, batch, *shape).normal_(
                generator=generator
            )

        observed = self.observed_start(normal(1, self.observed_start.sources))
        if first is not None:
            observed = first.unsqueeze(-2).expand_as(observed)
        hidden = self.hidden_start(normal(1, self.hidden_start.sources), observed)
        start = torch.cat([hidden, observed], -1).squeeze(-2)
        noise = normal(frames - 1, self.hidden_dispersion.shape[1] + self.observed)
        states = self.simulate(start, noise, times)
        return Sample(states[..., self.hidden :], states[..., : self.hidden])

    def sequences(self, x: Tensor, lengths: Tensor | None, times: Tensor | None) -> Sequences:
        """Check a batch against this network, and bring it to the network's precision."""
        return as_sequences(self.cast(x), lengths, times, self.dt)

    def cast(self, x: Tensor) -> Tensor:
        """Observed sequences at the network's precision."""
        check_tensor(x, "x")
        if x.ndim < 3 or x.shape[-1] != self.observed:
            raise ValueError(
                f"x must have shape (..., batch, frames, {self.observed}), not {tuple(x.shape)}"
            )
        dtype = self.log_dispersion.dtype
        if dtype not in (torch.float32, torch.float64):
            raise ValueError(f"a likelihood needs float32 or float64 parameters, not {dtype}")
        return x.to(dtype)

    def full_precision(self) -> AbstractContextManager[object]:
        """A context in which autocast leaves this network alone."""
        return without_autocast(self.log_dispersion.device)

    def get_extra_state(self) -> Tensor:
        """The settings that the weights mean nothing without. Loading a state takes them on.

        They are no buffer, which `.half()` would round and a call would have to wait for.
        """
        values = [float(getattr(self, name)) for name in self._saved_settings]
        state, like = torch.tensor(values, dtype=torch.float64, device="cpu"), self.log_dispersion
        # NCCL broadcasts only CUDA tensors, and some other devices have no float64.
        return moved(state, like.device) if like.is_cuda else state

    def set_extra_state(self, state: Tensor) -> None:
        for name, value in zip(self._saved_settings, state.cpu(), strict=False):
            # A state that was cast to fewer digits must not round a setting that it agrees with.
            if value != value.new_tensor(float(getattr(self, name))):
                setattr(self, name, value.item())

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *arguments: Any) -> None:
        state.setdefault(f"{prefix}_extra_state", self.get_extra_state())  # 0.2.0 saved none
        super()._load_from_state_dict(state, prefix, *arguments)
        matrix = self.hidden_dispersion
        self.learns_hidden_drift = not self.hidden or bool(self.hidden_whitening.any())
        if matrix.count_nonzero() > matrix.diagonal().count_nonzero():
            self.noise_type = "additive"

    def extra_repr(self) -> str:
        return f"observed={self.observed}, hidden={self.hidden}, batch_shape={self.batch_shape}"
