"""A diffusion whose hidden nodes remember the observed ones, fitted in closed form."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from scipy.signal import lfilter
from torch import Tensor, nn

from diffnet.initial import FixedStart
from diffnet.process import Process
from diffnet.series.minimise import minimised
from diffnet.steps import Step, integrate

_HIDDEN_LEAKS = 4.0, 0.7, 0.2  # for each step: from a delay line to a memory five times as long
_UNITS = 96
_FOLDS = 5
_FLOOR = 1e-8  # of variances, in standardised units
_TYPICAL = -3.0, 0.5, -3.0, -3.0  # the hyperparameters' prior means; see `_prior_variances`


class Fit(NamedTuple):
    log_evidence: float
    hidden_leak: float
    weights: Tensor  # (regressors, observed)
    bias: Tensor
    covariance: Tensor


class MemoryNetwork(Process):
    """Each observed node feeds a chain of `order` noiseless hidden nodes: a gamma memory.

    With a `clock`, one more chain carries a pulse from the first frame. The observed nodes' drift
    is linear in the state and in a layer of fixed random sigmoid units. Their noise is correlated,
    which `step` knows and the methods of `Process` leave out. Frames are one unit of time apart.
    """

    weight: Tensor
    bias: Tensor
    covariance: Tensor

    def __init__(self, observed: int, order: int, clock: bool) -> None:
        chains = observed + clock
        hidden, nodes = chains * order, chains * order + observed
        pulse = (torch.arange(hidden) == observed) * float(clock)
        super().__init__(
            observed,
            hidden,
            dt=1.0,
            hidden_dispersion=torch.zeros(hidden, 1),
            hidden_start=FixedStart(pulse),
        )
        self.order, self.chains = order, chains
        links = torch.eye(hidden + chains, nodes).roll(chains, 0)[:hidden]
        links[:chains] = 0
        links[:observed, hidden:] = torch.eye(observed)
        self.links = nn.Buffer(links)
        index = torch.arange(hidden)
        self.lags = nn.Buffer(torch.cat([2.0 + index // chains, torch.ones(observed)]))
        self.of_clock = nn.Buffer(
            torch.cat([index % chains == observed, torch.zeros(observed) > 0])
        )
        # Each unit sees recent frames, some further back than others.
        inputs = torch.randn(_UNITS, nodes) * torch.rand(_UNITS, 1) ** (self.lags - 1)
        self.unit_weight = nn.Buffer(nn.functional.normalize(inputs * ~self.of_clock))
        self.unit_bias = nn.Buffer(torch.randn(_UNITS))
        self.weight = nn.Buffer(torch.zeros(observed, nodes + _UNITS))
        self.bias = nn.Buffer(torch.zeros(observed))
        self.covariance = nn.Buffer(torch.eye(observed))  # of a step's noise
        self.double()

    def activation(self, states: Tensor, shrinkage: Tensor | float = 1.0) -> Tensor:
        own = self._regressors(states, shrinkage) @ self.weight.T + self.bias
        return torch.cat([self.hidden_leak * states @ self.links.T, own], -1)

    def step(self, mean: Tensor, covariance: Tensor) -> tuple[Tensor, Tensor]:
        """The next mean of a Gaussian state, and the step's mean Jacobian in the observed rows.

        The mean of a sigmoid comes from MacKay's probit approximation.
        """
        variances = (self.unit_weight @ covariance * self.unit_weight).sum(-1)
        shrinkage = (1 + math.pi / 8 * variances).rsqrt()
        units = self._regressors(mean, shrinkage)[..., -_UNITS:]
        linear, readout = self.weight.split([mean.shape[-1], _UNITS], 1)
        slopes = linear + readout * (shrinkage * units * (1 - units))[:, None] @ self.unit_weight
        decay, gain = self._coefficients()
        jacobian = decay.diag()[self.hidden :] + gain[-1] * slopes
        return decay * mean + gain * self.activation(mean, shrinkage), jacobian

    def hidden_jacobian(self) -> Tensor:
        decay, gain = self._coefficients()
        return decay.diag()[: self.hidden] + gain[0] * self.hidden_leak * self.links

    def fit(self, series: Sequence[Tensor], steps: Tensor | slice = slice(None)) -> None:
        """Bayesian ridge regression of each frame on the state before, over some `steps`.

        The observed nodes' leak is their autocorrelation's. The hidden leak and the priors are
        those with the most evidence.
        """
        before, after = torch.cat([x[:-1] for x in series]), torch.cat([x[1:] for x in series])
        decay = float((before * after).sum() / (before.square().sum() + _FLOOR))
        self.leak = -math.log(min(max(decay, 0.05), 0.999))
        own = self._integrated(self.leak)
        fits, targets = [], (after - own.decay * before)[steps]
        for leak in _HIDDEN_LEAKS:
            states = torch.cat([self._states(x[:-1], leak) for x in series])
            fits.append(self._regress(self._regressors(states[steps]), targets, leak))
        best = max(fits, key=lambda fit: fit.log_evidence)
        self.hidden_leak, self.covariance = best.hidden_leak, best.covariance
        self.weight, self.bias = best.weights.T / own.gain, best.bias / own.gain
        self.log_dispersion = (best.covariance.diagonal().sqrt() / own.spread).log()

    def _regress(self, inputs: Tensor, targets: Tensor, hidden_leak: float) -> Fit:
        rows, centre, level = len(inputs), inputs.mean(0), targets.mean(0)
        inputs, targets = inputs - centre, targets - level
        gram, cross, squares = inputs.T @ inputs, inputs.T @ targets, targets.square().sum(0)
        varies, typical = squares > 0, gram.new_tensor(_TYPICAL)

        def loss(logs: Tensor) -> Tensor:
            """Minus the log-evidence, with each feature's noise at its likeliest."""
            variances = self._prior_variances(logs)
            root = torch.linalg.cholesky(gram + variances.reciprocal().diag())
            explained = torch.linalg.solve_triangular(root, cross, upper=False).square().sum(0)
            left = (squares - explained).clamp(min=0) + _FLOOR * rows
            volume = 2 * root.diagonal().log().sum() + variances.log().sum()
            value = (rows * left.log() + volume)[varies].sum() / 2
            return (value + (logs - typical).square().sum() / 50) / self.observed

        logs = minimised(loss, typical)
        precision = gram + self._prior_variances(logs).reciprocal().diag()
        weights = torch.linalg.solve(precision, cross)
        # Errors on held-out stretches, which unlike the residuals are as large as on new data.
        folds = zip(inputs.tensor_split(_FOLDS), targets.tensor_split(_FOLDS), strict=True)
        errors = torch.cat(
            [y - x @ torch.linalg.solve(precision - x.T @ x, cross - x.T @ y) for x, y in folds]
        )
        covariance = errors.T @ errors / rows
        prior = (covariance.diagonal() + _FLOOR).diag()  # worth one row for each feature
        covariance = covariance.lerp(prior, self.observed / (rows + self.observed))
        return Fit(-float(loss(logs)), hidden_leak, weights, level - centre @ weights, covariance)

    def _prior_variances(self, logs: Tensor) -> Tensor:
        """Of the weights, over the noise's: linear ones, by a power of the lag; clock; units."""
        linear = (logs[0] - logs[1].abs() * self.lags.log()).where(~self.of_clock, logs[2])
        return torch.cat([linear, logs[3].expand(_UNITS)]).clamp(-25, 12).exp()

    def _states(self, x: Tensor, hidden_leak: float) -> Tensor:
        """Eq. 7, which has no noise here, for one series."""
        decay, links = math.exp(-hidden_leak), []
        link = nn.functional.pad(x, (0, self.chains - self.observed)).numpy()
        for start in self.hidden_start.mean.view(self.order, 1, self.chains).numpy():
            link = lfilter([0, 1 - decay], [1, -decay], link, axis=0, zi=start)[0]
            links.append(torch.from_numpy(link))
        return torch.cat([*links, x], 1)

    def _regressors(self, states: Tensor, shrinkage: Tensor | float = 1.0) -> Tensor:
        units = (shrinkage * (states @ self.unit_weight.T + self.unit_bias)).sigmoid()
        return torch.cat([states, units], -1)

    def _coefficients(self) -> tuple[Tensor, Tensor]:
        """Each node's decay and gain over a step."""
        inner, own = self._integrated(self.hidden_leak), self._integrated(self.leak)
        hidden = self.lags > 1
        return inner.decay.where(hidden, own.decay), inner.gain.where(hidden, own.gain)

    def _integrated(self, leak: float) -> Step:
        return integrate(self.bias.new_ones(()), leak)
